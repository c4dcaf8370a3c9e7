"""One rule a module: its name is the module's, its page the docstring.

A module has a `FAMILY` and a pure `judge(evidence)`. To learn more, it asks the evidence for a
probe; the flow runs what was asked for, and has the rule judge again.
"""

import importlib
import pkgutil
from collections.abc import Callable, Iterable
from functools import cache
from typing import NamedTuple

from leadline.model.evidence import Evidence
from leadline.model.report import Family
from leadline.rules.common.problem import Judgement


class Rule(NamedTuple):
    name: str
    family: Family
    page: str
    judge: Callable[[Evidence], Iterable[Judgement]]


@cache
def all_rules() -> dict[str, Rule]:
    rules = {}
    for found in pkgutil.iter_modules(__path__):
        if not found.ispkg:
            module = importlib.import_module(f"{__name__}.{found.name}")
            name = found.name.replace("_", "-")
            rules[name] = Rule(name, module.FAMILY, (module.__doc__ or "").strip(), module.judge)
    return rules
