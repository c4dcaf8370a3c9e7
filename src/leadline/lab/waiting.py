"""Poll for something that a controller does in its own time."""

import time
from collections.abc import Callable
from typing import TypeVar

from leadline.model.errors import LeadlineError

T = TypeVar("T")


def wait(predicate: Callable[[], T | None], what: str, timeout: float = 30) -> T:
    """The first true value that `predicate` returns."""
    deadline = time.monotonic() + timeout
    pause = 0.005
    while not (value := predicate()):
        if time.monotonic() > deadline:
            raise LeadlineError(f"waited {timeout:g} s for {what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)
    return value
