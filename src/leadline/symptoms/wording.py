"""A wording is one message format; a symptom is a message that has been recognised."""

import re
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from leadline.model.report import Family


class Wording(NamedTuple):
    kind: str
    family: Family
    pattern: str
    """Searched for anywhere in a message. Its named groups become the symptom's fields."""


class Symptom(NamedTuple):
    kind: str
    family: Family
    text: str
    fields: dict[str, str]
    """The names that the wording gives, such as a webhook's."""


@cache
def compiled(pattern: str) -> re.Pattern[str]:
    """Compiled on first use, since most runs need only a few."""
    return re.compile(pattern, re.DOTALL)


def first_match(wordings: Iterable[Wording], message: str) -> Symptom:
    for kind, family, pattern in wordings:
        if match := compiled(pattern).search(message):
            return Symptom(kind, family, message, match.groupdict(""))
    return Symptom("unknown", "unrecognised", message, {})
