"""How long jobs report their progress."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]  # the stage's name, the steps done, and their total


def silent(stage: str, done: int, total: int) -> None:
    pass
