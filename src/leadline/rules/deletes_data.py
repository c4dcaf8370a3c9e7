"""The upgrade deletes a PVC, a Namespace or a CRD, and with it the data or the objects in it.

Helm deletes whatever the new chart no longer renders; moving a CRD from `templates/` to `crds/` is
enough. Only the annotation `helm.sh/resource-policy: keep` on the live object stops that. A hook is
deleted by its delete policy, whatever it is annotated with.
"""

from collections.abc import Iterator

from leadline.model.evidence import Evidence
from leadline.model.kinds import crd_kinds
from leadline.model.objects import Json, Ref, dig, entries
from leadline.model.probes import ListOf
from leadline.rules.common import commands
from leadline.rules.common.problem import Judgement, Problem, counted, manual

FAMILY = "data-loss"

_IN_A_NAMESPACE = (
    ("v1", "PersistentVolumeClaim"),
    ("v1", "Pod"),
    ("v1", "Secret"),
    ("v1", "ConfigMap"),
    ("v1", "Service"),
)


def judge(e: Evidence) -> Iterator[Judgement]:
    for write in e.transcript.writes:
        ref, live = write.ref, write.live
        if write.verb != "delete" or live is None or write.outcome.refusals:
            continue
        if not (lost := _lost(e, ref, live)):
            continue
        if write.is_hook:
            why = "It is a hook, and its delete policy removes it."
            fix = manual("Make it an ordinary template, or an install-only hook.")
        else:
            why = "The new chart does not render it."
            keep = commands.kubectl_on(
                e, "annotate", ref, "helm.sh/resource-policy=keep", "--overwrite"
            )
            fix = manual("To keep it, tell Helm so before you upgrade.", keep)
        yield Problem(
            severity="warning",
            subject=ref,
            summary=f"The upgrade deletes {ref}",
            evidence=(why, lost),
            source=write.source,
            fix=fix,
        )


def _lost(e: Evidence, ref: Ref, live: Json) -> str:
    if ref.is_a("", "PersistentVolumeClaim"):
        volume = e.get(
            Ref("v1", "PersistentVolume", "", dig(live, "spec", "volumeName") or "")
        ).body
        size = dig(live, "spec", "resources", "requests", "storage")
        if dig(volume, "spec", "persistentVolumeReclaimPolicy") == "Retain":
            return f"Its {size} volume is retained, but has to be bound again by hand."
        return f"The data on its {size} volume goes with it."
    if ref.is_crd:
        probes = [ListOf(k.api_version, k.kind, metadata_only=True) for k in crd_kinds(live)[:1]]
    elif ref.is_a("", "Namespace"):
        probes = [ListOf(*kind, ref.name, metadata_only=True) for kind in _IN_A_NAMESPACE]
    elif ref.is_a("apps", "StatefulSet"):
        policy = dig(live, "spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted")
        owns = policy == "Delete" and entries(live, "spec", "volumeClaimTemplates")
        return "Its retention policy deletes its PVCs, and their data, with it." if owns else ""
    else:
        return ""
    answers = [(probe.kind, e.ask(probe)) for probe in probes]
    counts = [
        counted(len(a.items), f"{kind} object")
        for kind, a in answers
        if a.ok and (a.items or ref.is_crd)
    ]
    everything = "Every object of its kind" if ref.is_crd else "Everything in it"
    return f"{everything} goes with it" + (f": {', '.join(counts)}." if counts else ".")
