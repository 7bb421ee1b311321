"""Progress bars, and a prompt stop at Ctrl-C."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

lazy import rich.console
lazy import rich.progress

from romo_fast import files
from romo_fast.progress import Progress, silent

GRACE_SECONDS = 0.5  # in which Python may unwind by itself
INTERRUPTED = 128 + signal.SIGINT  # the shell's exit code


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """A bar for each stage, if there is a terminal to show it. These can be nested."""
    if not sys.stderr.isatty():
        yield silent
        return
    columns = *rich.progress.Progress.get_default_columns()[:3], rich.progress.TimeElapsedColumn()
    with rich.progress.Progress(
        *columns, console=_console(), transient=True, redirect_stdout=False
    ) as bars:
        running: dict[str, rich.progress.TaskID] = {}

        def report(stage: str, done: int, total: int) -> None:
            if stage not in running:  # a lone step has no share to show, and its bar pulses
                running[stage] = bars.add_task(stage, True, total if total > 1 else None, done)
            bars.update(running[stage], completed=done)
            if done >= total:
                bars.remove_task(running.pop(stage))

        yield report


@contextmanager
def stopping_at_ctrl_c() -> Iterator[None]:
    """Python raises KeyboardInterrupt only between native calls, and one can take many seconds.
    So a thread hears the signal too, and ends the process if this block has not ended soon after.
    """
    (heard, told), ended = os.pipe(), threading.Event()
    os.set_blocking(told, False)

    def watch() -> None:
        with os.fdopen(heard, "rb", buffering=0) as signals:
            while number := signals.read(1):
                if number[0] == signal.SIGINT and not ended.wait(GRACE_SECONDS):
                    _abandon()

    before = signal.set_wakeup_fd(told)
    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        ended.set()
        signal.set_wakeup_fd(before)
        os.close(told)


def _abandon() -> None:
    try:
        files.remove_unfinished()
        if os.isatty(2):
            os.write(2, b"\x1b[?25h\n")  # a progress bar has hidden the cursor
    finally:
        os._exit(INTERRUPTED)


@cache
def _console() -> rich.console.Console:
    """Bars on one console share the screen."""
    return rich.console.Console(stderr=True, soft_wrap=True)
