"""The values do not fit the chart's `values.schema.json`.

Correct the values that the finding names. `--skip-schema-validation` gets past the error, but hides
keys that the chart has renamed.
"""

from collections.abc import Iterator

from leadline.model.evidence import Evidence
from leadline.model.intent import Flag
from leadline.model.steps import Reflagged
from leadline.rules.common import commands
from leadline.rules.common.problem import Judgement, Problem, manual
from leadline.rules.common.refusals import stopped
from leadline.rules.common.templates import reuse_is_to_blame

FAMILY = "values-schema"


def judge(e: Evidence) -> Iterator[Judgement]:
    if not (symptom := stopped(e, "values-schema")) or reuse_is_to_blame(e):
        return
    skip = Reflagged(add=(Flag("skip-schema-validation"),))
    yield Problem(
        summary="The values do not fit the chart's schema",
        evidence=tuple(line.strip() for line in symptom.fields["message"].splitlines() if line),
        source="values.schema.json",
        fix=manual(
            "Correct these values. The chart's defaults show what it expects.",
            commands.show(e, "values"),
            past=(skip,) if e.helm >= (3, 16) else (),
        ),
    )
