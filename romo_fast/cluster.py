"""Improves more rows than fit in memory, from Parquet to Parquet, on a Dask cluster."""

from itertools import accumulate
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import torch

from romo_fast.files import AnyPath, atomic_path
from romo_fast.model import Model
from romo_fast.workers import reuse_freed_memory


def improve_parquet(
    model: Model, source: AnyPath, destination: AnyPath, client: Any, **request: Any
) -> list[Path]:
    """Call `model.improve(rows, **request)` on each row group of a Parquet file or folder.

    Writes one file per row group into the new folder `destination`, and returns their paths.
    `romo_row` counts rows through the whole source. Every worker must see both paths.
    """
    source, destination = Path(source).resolve(), Path(destination).resolve()
    files = sorted(source.rglob("[!._]*.parquet")) if source.is_dir() else [source]
    if any("=" in str(file.relative_to(source).parent) for file in files):
        raise ValueError(f"{source} keeps a column in its folder names. Store it in the files.")
    groups = [
        (file, group, metadata.row_group(group).num_rows)
        for file, metadata in zip(files, map(_metadata, files), strict=True)
        for group in range(metadata.num_row_groups)
    ]
    if not groups:
        raise ValueError(f"{source} holds no Parquet rows.")
    if destination.exists() and any(destination.iterdir()):
        raise ValueError(f"{destination} is not empty. Name a new folder.")
    destination.mkdir(parents=True, exist_ok=True)
    client.run(reuse_freed_memory, on_error="ignore")
    # As a task's result, the model reaches each worker once, and outlives the loss of any.
    shared = client.submit(lambda: model, pure=False)
    firsts = accumulate((rows for *_, rows in groups), initial=0)
    outputs = [destination / f"part-{number:06}.parquet" for number in range(len(groups))]
    futures = [
        client.submit(_improve_group, shared, file, group, first, output, request, pure=False)
        for (file, group, _), first, output in zip(groups, firsts, outputs, strict=False)
    ]
    try:
        # A column of integers may have been widened in only some of the parts.
        schemas = client.gather(futures)
        widest = _widest(schemas)
        narrow = [path for path, schema in zip(outputs, schemas, strict=True) if schema != widest]
        client.gather(client.map(_widen, narrow, schema=widest, pure=False))
    finally:
        client.cancel([shared, *futures])
    return outputs


def _metadata(file: Path) -> pq.FileMetaData:
    try:
        return pq.read_metadata(file)
    except pa.ArrowInvalid as error:
        raise ValueError(f"{file} is not a whole Parquet file, which a cluster needs.") from error


def _improve_group(
    model: Model, file: Path, group: int, first: int, output: Path, request: dict[str, Any]
) -> pa.Schema:
    torch.set_num_threads(1)  # sums round alike on every worker; Dask supplies the parallelism
    table = pq.ParquetFile(file).read_row_group(group)
    rows = table.to_pandas(types_mapper=_exact_dtype, ignore_metadata=True)
    rows.index = pd.RangeIndex(first, first + len(rows))
    table = pa.Table.from_pandas(model.improve(rows, **request).rename(columns=str))
    _write(table, output)
    return table.schema


def _exact_dtype(kind: pa.DataType) -> pd.ArrowDtype | None:
    return None if pa.types.is_dictionary(kind) else pd.ArrowDtype(kind)


def _widest(schemas: list[pa.Schema]) -> pa.Schema:
    try:
        return pa.unify_schemas(schemas, promote_options="permissive")
    except pa.ArrowTypeError as error:
        raise ValueError(f"Every part is written, but their types differ. {error}") from error


def _widen(path: Path, schema: pa.Schema) -> None:
    _write(pq.read_table(path, schema=schema), path)


def _write(table: pa.Table, path: Path) -> None:
    """pandas needs its notes for integers with gaps, and cannot read those on some other types."""
    whole = pa.schema(field for field in table.schema if pa.types.is_integer(field.type))
    notes = pa.Schema.from_pandas(whole.empty_table().to_pandas(types_mapper=pd.ArrowDtype), False)
    with atomic_path(path) as temporary:
        pq.write_table(table.replace_schema_metadata(notes.metadata), temporary)
