"""`--timeout 0` does not mean "wait forever" in every Helm.

In Helm 3.14 and later, a wait for readiness or for a hook's deletion checks once and then fails
with "context deadline exceeded". In Helm 4.1 and later, zero means 30 seconds, except with
`--wait=legacy`. In other versions it means no limit. Give a real timeout.
"""

from collections.abc import Iterator

from leadline.model.evidence import Evidence
from leadline.model.intent import Flag
from leadline.model.objects import dig
from leadline.rules.common import commands, workloads
from leadline.rules.common.problem import Judgement, Problem, manual

FAMILY = "hook-failed"


def judge(e: Evidence) -> Iterator[Judgement]:
    if e.intent.timeout:
        return
    fix = manual(
        "Give a real timeout.", commands.upgrade(e, Flag("timeout", "5m"), drop=("timeout",))
    )
    hooks = [write for write in e.transcript.writes if write.is_hook]
    if (3, 14) <= e.helm < (4,):
        for write in hooks:
            if write.verb == "delete" and write.before:
                lingers = dig(write.live, "metadata", "finalizers") or write.ref.kind == "Namespace"
                yield Problem(
                    severity="blocker" if lingers else "warning",
                    subject=write.ref,
                    summary=(
                        f"With a zero timeout, Helm {e.helm} cannot wait for hook {write.ref} to go"
                    ),
                    evidence=("It looks once after deleting it, and fails if it is still there.",),
                    source=write.source,
                    fix=fix,
                )
    elif e.helm >= (4, 1) and not workloads.polls(e):
        for write in hooks:
            if write.creates and write.ref.kind in ("Job", "Pod"):
                yield Problem(
                    severity="warning",
                    subject=write.ref,
                    summary=f"With a zero timeout, Helm {e.helm} gives hook {write.ref} 30 seconds",
                    source=write.source,
                    fix=fix,
                )
