"""Write output files without ever leaving a partial one or losing an input."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

AnyPath = str | os.PathLike[str]

_unfinished: set[Path] = set()


@contextmanager
def atomic_path(path: AnyPath) -> Iterator[Path]:
    """Yield a temporary path beside `path` that takes its place if the block succeeds."""
    target = Path(path).resolve()
    if target.is_dir():
        raise IsADirectoryError(f"Cannot write {path}: it is a folder. Name a file.")
    if target.exists() and not target.is_file():
        raise OSError(f"Cannot write {path}: it is a device or a pipe. Name a file.")
    temporary = target.with_name(f".partial-{secrets.token_hex(8)}{Path(path).suffix}")
    try:
        _unfinished.add(temporary)
        temporary.touch(exist_ok=False)
        yield temporary
        if target.exists():
            temporary.chmod(target.stat().st_mode)
        temporary.replace(target)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        failure = type(error)(f"Cannot write {path}: {reason}.")
        failure.errno = error.errno
        raise failure from error
    finally:
        with suppress(OSError):
            temporary.unlink()
        _unfinished.discard(temporary)


def remove_unfinished() -> None:
    """For a process that must end without unwinding."""
    for temporary in _unfinished.copy():
        temporary.unlink(missing_ok=True)


def refuse_overwrite(output: AnyPath, *inputs: AnyPath | None) -> None:
    """Raise ValueError if `output` is one of `inputs`, under any name or through a link."""
    target = Path(output)
    for source in (Path(path) for path in inputs if path is not None):
        both_exist = target.exists() and source.exists()
        if target.samefile(source) if both_exist else target.resolve() == source.resolve():
            raise ValueError(f"Writing {output} would overwrite {source}. Choose another name.")
