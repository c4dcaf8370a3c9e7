"""Helm 4 waits for a rollout that Kubernetes has been told not to carry out.

That is a paused Deployment, or a DaemonSet with `updateStrategy: OnDelete`, whose Pods are not of
the newest template. Helm 3 counts both as ready, and so does `--wait=legacy`.
"""

from collections.abc import Iterator

from leadline.model.evidence import Evidence
from leadline.model.intent import Flag
from leadline.model.objects import Json, Ref, dig, mapping
from leadline.rules.common import commands, timeline, workloads
from leadline.rules.common.problem import Judgement, Problem, manual

FAMILY = "timeout"


def judge(e: Evidence) -> Iterator[Judgement]:
    if e.transcript.error or not e.intent.waits or workloads.polls(e):
        return
    for doc in timeline.rendered(e).values():
        if not doc.ref.is_a("apps", "Deployment", "DaemonSet"):
            continue
        if why := _hold(e, doc.ref, timeline.state(e, doc.ref, timeline.applied(e)).body):
            legacy = commands.upgrade(e, Flag("wait", "legacy"), drop=("wait",))
            yield Problem(
                subject=doc.ref,
                summary=f"{doc.ref} will not roll out, and Helm {e.helm.major} waits until it has",
                evidence=(why, workloads.CONSEQUENCE["blocker"]),
                source=doc.source,
                fix=manual("Wait as Helm 3 does, which counts it as ready.", legacy),
            )


def _hold(e: Evidence, ref: Ref, body: Json) -> str:
    written = timeline.last_write(e, ref, timeline.applied(e))
    changes = written is not None and workloads.template_changes(e, written[1])
    status = mapping(written[1].before if written else body, "status")
    if dig(body, "spec", "paused") and workloads.replicas(e, ref, body):
        if changes or status.get("updatedReplicas", 0) < status.get("replicas", 0):
            return "It is paused, so it starts no Pods of its new template."
    elif dig(body, "spec", "updateStrategy", "type") == "OnDelete":
        updated = 0 if changes else status.get("updatedNumberScheduled", 0)
        if updated < status.get("currentNumberScheduled", 0):
            return "With updateStrategy: OnDelete, its old Pods stay until someone deletes them."
    return ""
