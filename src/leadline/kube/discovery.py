"""Asks a cluster what it is and what it serves."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from leadline.kube.cluster import CONCURRENCY, Reader
from leadline.model.errors import ClusterUnreachable
from leadline.model.http import JSON
from leadline.model.kinds import Discovery, Kind
from leadline.model.objects import Json, dig, entries

_AGGREGATED = f"{JSON};g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,{JSON}"


def server_version(cluster: Reader) -> str:
    return str(_required(cluster, "/version", JSON).get("gitVersion", ""))


def discover(cluster: Reader) -> Discovery:
    core, named = (_required(cluster, root, _AGGREGATED) for root in ("/api", "/apis"))
    if "items" in core and "items" in named:
        served = dict(_aggregated(entries(core, "items") + entries(named, "items")))
    else:
        served = dict(_one_by_one(cluster))
    return Discovery(
        (kind for kinds in served.values() for kind in kinds or ()),
        silent=(api_version for api_version, kinds in served.items() if kinds is None),
    )


def _required(cluster: Reader, path: str, accept: str) -> Json:
    answer = cluster.read(path, accept).decoded()
    if not answer.ok:
        why = " ".join(answer.message.split())
        raise ClusterUnreachable(f"the API server did not answer {path}: {why}")
    return answer.body


def _aggregated(groups: list[Json]) -> Iterator[tuple[str, list[Kind] | None]]:
    for group in groups:
        for version in entries(group, "versions"):
            name = f"{dig(group, 'metadata', 'name') or ''}/{version['version']}".lstrip("/")
            kinds = [
                Kind(name, kind, resource["resource"], resource["scope"] == "Namespaced")
                for resource in entries(version, "resources")
                if (kind := dig(resource, "responseKind", "kind"))
            ]
            yield name, None if version.get("freshness") == "Stale" else kinds


def _one_by_one(cluster: Reader) -> Iterator[tuple[str, list[Kind] | None]]:
    """Discovery before Kubernetes 1.30: one request for each version of each group."""
    groups = entries(_required(cluster, "/apis", JSON), "groups")
    names = ["v1", *(v["groupVersion"] for group in groups for v in entries(group, "versions"))]
    paths = [f"/apis/{name}" if "/" in name else f"/api/{name}" for name in names]
    with ThreadPoolExecutor(CONCURRENCY) as pool:
        answers = [reply.decoded() for reply in pool.map(cluster.read, paths)]
    for name, answer in zip(names, answers, strict=True):
        kinds = [
            Kind(name, resource["kind"], resource["name"], resource["namespaced"])
            for resource in entries(answer.body, "resources")
            if "/" not in resource["name"]
        ]
        yield name, kinds if answer.ok else None
