"""What a first server-side apply does to an object that Helm has so far patched client-side.

Helm first hands its fields over to its applying self, and the apply then removes those that the
chart no longer renders. A dry run cannot follow an earlier write, so one patch does both.
"""

from typing import Any

import msgspec

from leadline.model.objects import Json, entries, mapping


def pruning_patch(live: Json, desired: Json, manager: str, strategic: bool) -> Json:
    own: Json = {}
    others: list[Json] = []
    for entry in entries(live, "metadata", "managedFields"):
        if entry.get("manager") == manager and not entry.get("subresource"):
            own = _union(own, mapping(entry, "fieldsV1"))
        else:
            others.append(mapping(entry, "fieldsV1"))
    patch: Json = _pruned(desired, own, others, strategic)
    return patch


def _union(first: Json, second: Json) -> Json:
    return {key: _union(first.get(key, {}), second.get(key, {})) for key in {**first, **second}}


def _pruned(desired: Any, own: Json, others: list[Json], strategic: bool) -> Any:
    if isinstance(desired, list):
        return _pruned_list(desired, own, others) if strategic else desired
    if not isinstance(desired, dict):
        return desired
    patch = dict(desired)
    for key, below in own.items():
        if not key.startswith("f:"):
            continue
        name, shared = key[2:], [other[key] for other in others if key in other]
        if name in desired:
            patch[name] = _pruned(desired[name], below, shared, strategic)
        elif not shared:
            patch[name] = None
        elif any(inner.startswith("f:") for inner in below):
            patch[name] = _pruned({}, below, shared, strategic)
    return patch


def _pruned_list(desired: list[Any], own: Json, others: list[Json]) -> list[Any]:
    patch = list(desired)
    for key, below in own.items():
        if not key.startswith("k:"):
            continue
        identity = msgspec.json.decode(key[2:])
        shared = [other[key] for other in others if key in other]
        # A key field that the chart leaves out, like a port's protocol, was defaulted.
        matches = [
            at
            for at, item in enumerate(desired)
            if isinstance(item, dict) and all(item.get(k, v) == v for k, v in identity.items())
        ]
        for at in matches:
            patch[at] = _pruned(desired[at], below, shared, strategic=True)
        if not matches and not shared:
            patch.append({**identity, "$patch": "delete"})
    return patch
