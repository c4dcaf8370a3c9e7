"""Discovery documents that list kinds which the real cluster does not serve yet."""

from leadline.kube.cluster import Reader
from leadline.model.http import Reply
from leadline.model.kinds import Kind
from leadline.model.objects import Json, entries

_VERBS = ["create", "delete", "get", "list", "patch", "update", "watch"]


def discovery_document(cluster: Reader, path: str, invented: list[Kind]) -> Reply:
    """Always in the older, unaggregated form, which every Helm understands."""
    reply = cluster.read(path)
    real = reply.decoded().value or {}
    if path == "/apis" and reply.ok:
        return Reply.of({**real, "groups": _groups(entries(real, "groups"), invented)})
    api_version = path.removeprefix("/apis/").removeprefix("/api/")
    added = [_resource(kind) for kind in invented if kind.api_version == api_version]
    if not added:
        return reply
    head = {"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": api_version}
    return Reply.of({**head, "resources": entries(real, "resources") + added})


def _groups(real: list[Json], invented: list[Kind]) -> list[Json]:
    groups = {group["name"]: group for group in real}
    for kind in invented:
        if not kind.group:
            continue
        version = {"groupVersion": kind.api_version, "version": kind.api_version.split("/")[1]}
        empty = {"name": kind.group, "versions": [], "preferredVersion": version}
        versions = groups.setdefault(kind.group, empty)["versions"]
        if version not in versions:
            versions.append(version)
    return list(groups.values())


def _resource(kind: Kind) -> Json:
    return {
        "name": kind.plural,
        "singularName": kind.kind.lower(),
        "kind": kind.kind,
        "namespaced": kind.namespaced,
        "verbs": _VERBS,
    }
