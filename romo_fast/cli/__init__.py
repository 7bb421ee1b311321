"""The `romo-fast` command. The library loads lazily, so that `--help` is quick."""

import atexit
import gc
import logging
import re
import sys
import warnings
lazy from importlib.metadata import version

import typer

from romo_fast.cli.backtest import backtest
from romo_fast.cli.fit import fit
from romo_fast.cli.guided import guided
from romo_fast.cli.improve import improve
from romo_fast.cli.propose import propose
from romo_fast.cli.run import run
from romo_fast.cli.shared import printable
from romo_fast.terminal import stopping_at_ctrl_c
lazy from romo_fast.retrieval import describe_core

app = typer.Typer(
    description="""Better designs from a log of past ones.

    Example: romo-fast improve log.csv --maximize yield --adjust temp,time --fix substrate
    """,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def info() -> None:
    """Say which version, instruction set and threads are in use."""
    for name, value in {"romo_fast": version("romo-fast"), **describe_core()}.items():
        print(f"{name}: {value}")


for command in (improve, propose, backtest, fit, run, guided, info):
    app.command()(command)


def _with_flags(message: str) -> str:
    """The library's messages name its arguments, which are flags here."""
    message = message.replace("`outcomes` option", "`outcome` option")
    return printable(re.sub(r"the `(\w+)` option", r"--\1", message, flags=re.IGNORECASE))


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # sys.stderr is looked up late, since a progress bar replaces it.
        print(_with_flags(record.getMessage()), file=sys.stderr)


def main() -> None:
    """Run a command. A user's mistake gives one message and status 1, with no traceback."""
    logger = logging.getLogger("romo_fast")
    logger.handlers, logger.propagate = [_Messages()], False
    logger.setLevel(logging.INFO)
    warnings.showwarning = lambda message, *_: logger.warning("%s", message)
    # Torch and pandas make so many objects that collecting them slows the start and the exit.
    gc.set_threshold(1_000_000)
    gc.callbacks.append(lambda *_: gc.set_threshold(100_000))  # once they are loaded
    atexit.register(gc.freeze)
    try:
        with stopping_at_ctrl_c():
            app()
    except (ValueError, OSError, ImportError, MemoryError) as error:
        sys.exit(f"error: {_with_flags(str(error)) or 'There is not enough memory.'}")
