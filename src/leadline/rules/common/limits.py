"""A Pod's requests and limits, once the namespace's LimitRanges have filled in their defaults."""

from decimal import Decimal

from leadline.model.evidence import Evidence
from leadline.model.objects import Json, entries, mapping
from leadline.model.probes import ListOf
from leadline.rules.common import timeline
from leadline.rules.common.quantities import quantity, readable
from leadline.rules.common.workloads import Workload

Usage = dict[str, Decimal]
"""By names such as `requests.cpu`."""


def container_limits(e: Evidence, namespace: str, moment: int) -> list[Json]:
    ranges = timeline.collection(e, ListOf("v1", "LimitRange", namespace), moment).items
    limits = (limit for found in ranges for limit in entries(found, "spec", "limits"))
    return [limit for limit in limits if limit.get("type") == "Container"]


def changed(e: Evidence, w: Workload) -> bool:
    writes = timeline.changed_before(e, w.moment, "", "LimitRange")
    return any(write.ref.namespace == w.ref.namespace for write in writes)


def resources(container: Json, limits: list[Json]) -> Usage:
    own_limits = mapping(container, "resources", "limits")
    limit, request = dict(own_limits), {**own_limits, **mapping(container, "resources", "requests")}
    for entry in limits:
        default = {**mapping(entry, "max"), **mapping(entry, "default")}
        limit = {**default, **limit}
        request = {
            **mapping(entry, "min"),
            **default,
            **mapping(entry, "defaultRequest"),
            **request,
        }
    return {
        f"{side}.{name}": quantity(amount)
        for side, amounts in (("limits", limit), ("requests", request))
        for name, amount in amounts.items()
    }


def pod_usage(template: Json, limits: list[Json]) -> Usage:
    """Init containers run one at a time, except sidecars, which stay."""
    starters = entries(template, "spec", "initContainers")
    sidecars = [container for container in starters if container.get("restartPolicy") == "Always"]
    usage: Usage = {}
    for container in entries(template, "spec", "containers") + sidecars:
        for name, amount in resources(container, limits).items():
            usage[name] = usage.get(name, Decimal(0)) + amount
    for container in starters:
        for name, amount in resources(container, limits).items():
            usage[name] = max(usage.get(name, amount), amount)
    return usage | {"pods": Decimal(1), "count/pods": Decimal(1)}


def violations(e: Evidence, w: Workload) -> list[str]:
    limits = container_limits(e, w.ref.namespace, w.moment)
    found = []
    for container in entries(w.template, "spec", "containers"):
        for name, amount in resources(container, limits).items():
            resource = name.partition(".")[2]
            for entry in limits:
                most, least = (mapping(entry, bound).get(resource) for bound in ("max", "min"))
                if (most and amount > quantity(most)) or (least and amount < quantity(least)):
                    bounds = f"from {least or 0} to {most}" if most else f"at least {least}"
                    found.append(
                        f"{container.get('name')} has {name} {readable(amount)}; allowed is "
                        f"{bounds}."
                    )
    return found
