"""The chart renders an object that another release owns.

Two releases want one name, or the release was renamed or moved. If you take the object, the other
release still has it in its manifest, and deletes it when it drops it or is uninstalled.
"""

from collections.abc import Iterator

from leadline.model.evidence import Evidence
from leadline.rules.common import commands, ownership
from leadline.rules.common.problem import Judgement, Problem, manual

FAMILY = "ownership"


def judge(e: Evidence) -> Iterator[Judgement]:
    for doc, live, _, _ in ownership.conflicts(e, "another's"):
        name, namespace = ownership.owner_of(live)
        yield Problem(
            subject=doc.ref,
            summary=f"{doc.ref} belongs to another release: {name} in namespace {namespace}",
            evidence=(
                "Taking it would leave it in that release's manifest, to be deleted with it.",
            ),
            source=doc.source,
            fix=manual(
                "Give this chart's object another name, or turn it off. If that release is gone, "
                "or "
                "has let go of the object, mark it as this one's.",
                commands.helm(e, "status", name, namespace=namespace),
                past=(ownership.stamp(e, doc.ref),),
            ),
        )
