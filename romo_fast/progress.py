"""How long jobs report their progress."""

from collections.abc import Callable, Iterable, Iterator

Progress = Callable[[str, int, int], None]  # the stage's name, the steps done, and their total


def silent(stage: str, done: int, total: int) -> None:
    pass


class Steps[T](list[T]):
    """A list that reports how far a loop over it has come."""

    def __init__(self, items: Iterable[T], stage: str, progress: Progress) -> None:
        super().__init__(items)
        self.stage, self.progress = stage, progress

    def __iter__(self) -> Iterator[T]:
        for done in range(len(self)):
            self.progress(self.stage, done, len(self))
            yield self[done]
        self.progress(self.stage, len(self), len(self))
