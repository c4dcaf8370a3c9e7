"""Reads an API path."""

import re
from typing import NamedTuple
from urllib.parse import unquote

_PATH = re.compile(
    r"/(?:api/(?P<core>[^/]+)|apis/(?P<grouped>[^/]+/[^/]+))"
    r"(?:/namespaces/(?P<namespace>[^/]+)(?!/(?:status|finalize)$))?"
    r"/(?P<plural>[^/]+)(?:/(?P<name>[^/]+)(?:/(?P<subresource>[^/]+).*)?)?"
)


class Address(NamedTuple):
    api_version: str
    plural: str
    namespace: str
    name: str
    subresource: str


def parse_path(path: str) -> Address | None:
    """The collection or object that `path` names; None for discovery and the like."""
    match = _PATH.fullmatch(unquote(path).rstrip("/"))
    if not match:
        return None
    parts = (match[part] or "" for part in ("plural", "namespace", "name", "subresource"))
    return Address(match["core"] or match["grouped"], *parts)
