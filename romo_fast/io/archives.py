"""Unpack a compressed file, so that every format's reader can be given a plain one."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
lazy import lzma
lazy import tarfile
lazy import zipfile
lazy import zlib
lazy from compression import zstd

_STREAMS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma", ".zst": "zstd"}  # modules of `compression`
_ARCHIVES = {".zip": "zip", ".tar": "tar", ".tgz": "gztar"}


@contextmanager
def unpacked(path: Path) -> Iterator[Path]:
    """The file itself, or a temporary copy of the one file that is packed in it."""
    if path.suffix.lower() not in _STREAMS | _ARCHIVES:
        yield path
        return
    with tempfile.TemporaryDirectory() as folder:
        try:
            plain = _unpack(path, Path(folder))
        except (
            *(OSError, EOFError, RuntimeError),  # the last, for a password or a rare method
            *(lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile, zlib.error, zstd.ZstdError),
        ) as error:
            raise ValueError(f"It cannot be unpacked as a {path.suffix} file: {error}") from error
        yield plain


def _unpack(path: Path, folder: Path) -> Path:
    if method := _STREAMS.get(path.suffix.lower()):
        codec = import_module(f"compression.{method}")
        with codec.open(path) as source, (path := folder / path.stem).open("wb") as copy:
            shutil.copyfileobj(source, copy)
    if not (kind := _ARCHIVES.get(path.suffix.lower())):
        return path
    shutil.unpack_archive(path, folder / "members", kind)
    # macOS adds a hidden file beside each one that it packs.
    files = sorted(file for file in (folder / "members").rglob("[!.]*") if file.is_file())
    if len(files) != 1:
        listed = ", ".join(repr(file.name) for file in files[:10]) or "nothing"
        raise ValueError(f"It must hold one file, but holds {listed}. Unpack it, and choose.")
    return files[0]
