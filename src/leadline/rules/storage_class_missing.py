"""A new claim asks for a StorageClass that does not exist, so it will never be bound.

This covers PVCs and a StatefulSet's claim templates. A claim that an existing PersistentVolume of
that class can satisfy is fine. It is a blocker when Helm waits, and otherwise a warning.
"""

from collections.abc import Iterator

from leadline.model.evidence import Evidence
from leadline.model.objects import Json, Ref, dig, entries
from leadline.model.probes import ListOf
from leadline.model.report import Severity
from leadline.rules.common import commands, timeline, workloads
from leadline.rules.common.problem import Judgement, Problem, manual

FAMILY = "timeout"


def judge(e: Evidence) -> Iterator[Judgement]:
    if e.transcript.error:
        return
    for _, write in timeline.writes_of(e, "", "PersistentVolumeClaim"):
        if write.creates and write.after and not write.is_hook:
            severity: Severity = "blocker" if e.intent.waits else "warning"
            yield from _unbound(e, write.ref, write.after, write.source, severity)
    for w in workloads.starting(e):
        last = workloads.replicas(e, w.ref, w.body) - 1
        for claim in entries(w.body, "spec", "volumeClaimTemplates"):
            name = f"{dig(claim, 'metadata', 'name')}-{w.ref.name}-{last}"
            if e.get(Ref("v1", "PersistentVolumeClaim", w.ref.namespace, name)).absent:
                yield from _unbound(e, w.ref, claim, w.source, workloads.severity(e, w))


def _unbound(
    e: Evidence, ref: Ref, claim: Json, source: str, severity: Severity
) -> Iterator[Problem]:
    name, moment = dig(claim, "spec", "storageClassName"), timeline.applied(e)
    if not name or dig(claim, "spec", "volumeName"):
        return
    if not timeline.state(
        e, Ref("storage.k8s.io/v1", "StorageClass", "", str(name)), moment
    ).absent:
        return
    volumes = timeline.collection(e, ListOf("v1", "PersistentVolume"), moment)
    if any(dig(volume, "spec", "storageClassName") == name for volume in volumes.items):
        return
    unsure = "A PersistentVolume of that class would do, but those cannot be listed."
    yield Problem(
        severity=severity if volumes.ok else "warning",
        subject=ref,
        summary=f"{ref} needs StorageClass {name}, which does not exist",
        evidence=(workloads.CONSEQUENCE[severity] if volumes.ok else unsure,),
        source=source,
        fix=manual(
            "Name a class that the cluster has.", commands.kubectl(e, "get", "storageclass")
        ),
    )
