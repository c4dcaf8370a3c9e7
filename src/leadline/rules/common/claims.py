"""The release's claims that still need a volume, and the classes that should provide one."""

from collections.abc import Iterator

from leadline.model.evidence import Evidence
from leadline.model.http import Answer
from leadline.model.objects import Json, Ref, dig, mapping
from leadline.model.probes import ListOf
from leadline.model.release import Document
from leadline.rules.common import timeline

_CLASSES = ("storage.k8s.io/v1", "StorageClass")


def unbound(e: Evidence) -> Iterator[Document]:
    """The manifest's claims that name no volume once it is applied, as they will be."""
    if e.transcript.error:
        return
    for doc in timeline.rendered(e).values():
        if doc.ref.is_a("", "PersistentVolumeClaim"):
            body = timeline.state(e, doc.ref, timeline.applied(e)).value
            if body and not any(dig(b, "spec", "volumeName") for b in (body, e.get(doc.ref).body)):
                yield Document(doc.ref, body, doc.source)


def class_of(e: Evidence, claim: Json) -> str | None:
    """Its own or the cluster's default. Empty if it has none; None if there is no telling."""
    legacy = dig(claim, "metadata", "annotations", "volume.beta.kubernetes.io/storage-class")
    name = legacy or dig(claim, "spec", "storageClassName")
    if name is not None:
        return str(name)
    classes = timeline.collection(e, ListOf(*_CLASSES), timeline.applied(e))
    defaults = [
        str(dig(found, "metadata", "name"))
        for found in classes.items
        for key, value in mapping(found, "metadata", "annotations").items()
        if key.endswith("kubernetes.io/is-default-class") and value == "true"
    ]
    return next(iter(defaults), "") if classes.ok and len(set(defaults)) < 2 else None


def storage_class(e: Evidence, name: str) -> Answer:
    return timeline.state(e, Ref(*_CLASSES, "", name), timeline.applied(e))
