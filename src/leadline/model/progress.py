"""How slow work tells whoever is watching what it is doing."""

from typing import Protocol


class Progress(Protocol):
    """Doing nothing (`""`) clears the display, so that something else can use the terminal."""

    def __call__(self, doing: str, done: int = 0, total: int | None = None) -> None: ...


def quiet(doing: str, done: int = 0, total: int | None = None) -> None:
    """The progress of work that nobody watches."""
