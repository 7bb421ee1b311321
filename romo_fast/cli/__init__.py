"""The `romo-fast` command. Each command imports the library only when it runs."""

import sys

import typer

app = typer.Typer(
    help="Better designs from a log of past ones.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)


def main() -> None:
    """Run a command. A user's mistake gives one message and status 1, with no traceback."""
    try:
        app()
    except (ValueError, OSError, ImportError, MemoryError) as error:
        sys.exit(f"error: {error}")
