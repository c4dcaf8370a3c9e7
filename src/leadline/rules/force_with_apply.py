"""`--force` meets server-side apply, and Helm 4 refuses the two together.

Helm 4 applies server-side by default to each release that it installed, so a pipeline that always
passed `--force` to Helm 3 now fails. It does so late: after the pre-hooks have run, and with a
failed revision left behind. No dry run gets that far.
"""

from collections.abc import Iterator

from leadline.model.evidence import Evidence
from leadline.model.steps import Reflagged
from leadline.rules.common import commands
from leadline.rules.common.problem import Fix, Judgement, Problem
from leadline.rules.common.refusals import stopped

FAMILY = "field-conflict"

_FORCE = ("force", "force-replace")


def judge(e: Evidence) -> Iterator[Judgement]:
    if symptom := stopped(e, "force-with-apply"):
        advice = "Leave --force out. To replace objects all the same, add --server-side=false."
        yield Problem(
            summary="Helm applies this release server-side, which rules out --force",
            evidence=(symptom.text,),
            fix=Fix(
                "manual",
                advice,
                (commands.upgrade(e, drop=_FORCE),),
                assume=(Reflagged(drop=_FORCE),),
            ),
        )
