"""Improves more rows than fit in memory, from Parquet to Parquet, on a Dask cluster.

The source is cut into parts by its rows alone, so the answer does not depend on the workers. Parts
are written to a hidden folder that is named after the job. It takes the destination's name once it
is whole, and until then the same job resumes in it.
"""

import hashlib
import logging
import math
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import torch
lazy from distributed import as_completed

from romo_fast.files import AnyPath, atomic_path
from romo_fast.model import Model, storage
from romo_fast.model.serving import try_request
from romo_fast.model.suggestions import OK
from romo_fast.progress import Progress, silent
from romo_fast.request.constraints import Request
from romo_fast.workers import reuse_freed_memory

# A part has this many rows for each in the root of the total: 128 of 1,024, and 4,000 of a million.
# So a small source still keeps several workers busy, and a huge one makes few enough files.
PART_ROWS = 4
TRIED_ROWS = 8  # of each kind of file, on which the request is tried before any work

logger = logging.getLogger(__name__)


class _Part(NamedTuple):
    group: ds.ParquetFileFragment  # one row group
    rows: range  # in that group
    first: int  # the number of its first row in the whole source

    def read(self, schema: pa.Schema) -> pd.DataFrame:
        table = self.group.scanner(schema, use_threads=False).take(np.asarray(self.rows))
        rows = table.to_pandas(types_mapper=_exact_dtype, ignore_metadata=True)
        return rows.set_axis(pd.RangeIndex(self.first, self.first + len(rows)))


def improve_parquet(
    model: Model,
    source: AnyPath,
    destination: AnyPath,
    client: Any,
    *,
    n: int = 1,
    errors: str = "raise",
    progress: Progress = silent,
    **limits: Any,
) -> list[Path]:
    """`model.improve` on all rows of a Parquet file or folder, into the new folder `destination`.

    Returns the paths of its files. `romo_row` counts rows through the whole source. After an
    error there is no such folder, and the same call resumes. Every worker must see both paths.
    """
    source, destination = Path(source).resolve(), Path(destination).resolve()
    _check_destination(source, destination)
    files, schema = _discover(source)
    if not (parts := list(_parts(files))):
        raise ValueError(f"{source} holds no Parquet rows.")
    request = Request(**limits).plain()
    _try_on_each_kind(model, parts, schema, request, n, errors)
    asked = vars(request) | {"n": n, "errors": errors}

    job = _fingerprint(model, files, asked)
    folder = destination.with_name(f".{destination.name}.partial-{job}")
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"part-{number:06}.parquet" for number in range(len(parts))]
    waiting = {path: part for path, part in zip(paths, parts, strict=True) if not _is_whole(path)}
    if done := len(parts) - len(waiting):
        logger.info("%d of %d parts were finished before.", done, len(parts))

    client.run(reuse_freed_memory, on_error="ignore")
    # As a task's result, the model reaches each worker once, and outlives the loss of any.
    shared, threads = client.submit(lambda: model, pure=False), torch.get_num_threads()
    futures = {
        client.submit(_improve, shared, part, schema, path, asked, pure=False): len(part.rows)
        for path, part in waiting.items()
    }
    total = sum(len(part.rows) for part in parts)
    done = total - sum(futures.values())
    try:
        progress("Rows", done, total)
        for future in as_completed(futures, loop=client.loop):
            future.result()
            progress("Rows", done := done + futures[future], total)
        _give_one_schema(paths, client)
    finally:
        client.cancel([shared, *futures])
        torch.set_num_threads(threads)  # workers may be threads of this process
    return _publish(paths, destination)


def count_served(paths: list[Path]) -> tuple[int, int]:
    """How many rows of such an output were served, and how many it has."""
    rows = ds.dataset(paths)
    served = ds.field("romo_status") == OK if "romo_status" in rows.schema.names else None
    return rows.count_rows(filter=served), rows.count_rows()


def _check_destination(source: Path, destination: Path) -> None:
    if destination.is_relative_to(source):
        raise ValueError(f"{destination} lies in {source}, and would be read as part of it.")
    if destination.exists() and not (destination.is_dir() and not any(destination.iterdir())):
        raise ValueError(f"{destination} is not empty. Name a new folder.")
    if destination.is_mount():
        raise ValueError(f"{destination} is a mount point. Name a new folder in it.")


def _discover(source: Path) -> tuple[list[ds.ParquetFileFragment], pa.Schema]:
    """The files in order, and a schema that holds them all, with any columns in folder names."""
    if not source.exists():
        raise FileNotFoundError(f"There is no file or folder {source}.")
    # This leaves out what starts with "." or "_", such as Spark's _temporary and _SUCCESS.
    listing = ds.dataset(source, schema=pa.schema([]), format="parquet")
    paths = [path for path in sorted(listing.files) if _is_parquet(Path(path))]
    folders = {"partitioning": "hive", "partition_base_dir": str(source)} if source.is_dir() else {}
    try:
        dataset = ds.dataset(paths, format="parquet", **folders)
        files = list(dataset.get_fragments())
        schemas = [dataset.schema, *(file.physical_schema for file in files)]
        return files, pa.unify_schemas(schemas, promote_options="permissive").remove_metadata()
    except (pa.ArrowTypeError, pa.ArrowInvalid) as error:
        raise ValueError(f"In the files of {source}, the types differ. {error}") from error


def _is_parquet(file: Path) -> bool:
    """Raises ValueError for one that was meant to be."""
    if _is_whole(file):
        return True
    with file.open("rb") as opened:
        if opened.read(4) == b"PAR1" or file.suffix.lower() in (".parquet", ".parq", ".pq"):
            raise ValueError(f"{file} is not a whole Parquet file, which a cluster needs.")
    logger.warning("%s is left out, since it is no Parquet file.", file)
    return False


def _is_whole(file: Path) -> bool:
    try:
        pq.read_metadata(file)
    except FileNotFoundError, pa.ArrowInvalid:
        return False
    return True


def _parts(files: list[ds.ParquetFileFragment]) -> Iterator[_Part]:
    groups = [group for file in files for group in file.split_by_row_group()]
    counts = [group.row_groups[0].num_rows for group in groups]
    size, first = PART_ROWS * math.isqrt(sum(counts)) or 1, 0
    for group, count in zip(groups, counts, strict=True):
        pieces = math.ceil(count / size)
        for piece in range(pieces):
            rows = range(count * piece // pieces, count * (piece + 1) // pieces)
            yield _Part(group, rows, first + rows.start)
        first += count


def _try_on_each_kind(
    model: Model, parts: list[_Part], schema: pa.Schema, request: Request, n: int, errors: str
) -> None:
    """On the columns that a file really has: under the common schema it would lack none."""
    kinds = {tuple(part.group.physical_schema.names): part for part in reversed(parts)}
    for names, part in kinds.items():
        in_folders = ds.get_partition_keys(part.group.partition_expression)
        rows = part._replace(rows=part.rows[:TRIED_ROWS]).read(schema)
        try:
            try_request(model, rows[list(dict.fromkeys([*names, *in_folders]))], request, n, errors)
        except ValueError as error:
            raise ValueError(f"{part.group.path}: {error}") from None


def _fingerprint(model: Model, files: list[ds.ParquetFileFragment], asked: dict[str, Any]) -> str:
    stamps = [(file.path, (s := Path(file.path).stat()).st_size, s.st_mtime_ns) for file in files]
    job = storage.digest(model), stamps, asked, PART_ROWS
    return hashlib.sha256(repr(job).encode()).hexdigest()[:16]


def _improve(
    model: Model, part: _Part, schema: pa.Schema, path: Path, asked: dict[str, Any]
) -> None:
    torch.set_num_threads(1)  # sums round alike on every worker; Dask supplies the parallelism
    better = model.improve(part.read(schema), **asked)
    _write(pa.Table.from_pandas(better.rename(columns=str)), path)


def _exact_dtype(kind: pa.DataType) -> pd.ArrowDtype | None:
    return None if pa.types.is_dictionary(kind) else pd.ArrowDtype(kind)


def _give_one_schema(paths: list[Path], client: Any) -> None:
    """In only some of the parts, integers may have been widened, or numbers may have stayed text
    beside a bad row's words."""
    schemas = [pq.read_schema(path) for path in paths]
    distinct = list(dict.fromkeys(schema.remove_metadata() for schema in schemas))
    text = {f.name: f for s in distinct for f in s if f.type in (pa.string(), pa.large_string())}
    alike = [pa.schema(text.get(field.name, field) for field in schema) for schema in distinct]
    widest = pa.unify_schemas(alike, promote_options="permissive")
    narrow = [path for path, schema in zip(paths, schemas, strict=True) if schema != widest]
    client.gather(client.map(_widen, narrow, schema=widest, pure=False))


def _widen(path: Path, schema: pa.Schema) -> None:
    _write(pq.read_table(path, schema=schema, partitioning=None), path)


def _write(table: pa.Table, path: Path) -> None:
    """pandas needs its notes for integers with gaps, and cannot read those on some other types."""
    whole = pa.schema(field for field in table.schema if pa.types.is_integer(field.type))
    notes = pa.Schema.from_pandas(whole.empty_table().to_pandas(types_mapper=pd.ArrowDtype), False)
    with atomic_path(path) as temporary:
        pq.write_table(table.replace_schema_metadata(notes.metadata), temporary)


def _publish(paths: list[Path], destination: Path) -> list[Path]:
    """Also removes what lost workers and earlier jobs for this destination left half done."""
    folder = paths[0].parent
    for stray in set(folder.iterdir()) - set(paths):
        stray.unlink(missing_ok=True)
    folder.rename(destination)
    for other in destination.parent.iterdir():
        if re.fullmatch(rf"\.{re.escape(destination.name)}\.partial-[0-9a-f]{{16}}", other.name):
            shutil.rmtree(other, ignore_errors=True)
    return [destination / path.name for path in paths]
