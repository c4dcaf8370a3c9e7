"""Which proxy Go picks for a URL. Python's own rules differ on case, CIDRs and loopback."""

from collections.abc import Mapping
from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit


def proxy_for(server: str, env: Mapping[str, str]) -> str:
    """The proxy's URL, or "" for a direct connection."""

    def variable(name: str) -> str:
        return env.get(name.upper()) or env.get(name, "")

    url = urlsplit(server)
    host, port = url.hostname or "", url.port or (443 if url.scheme == "https" else 80)
    proxy = variable(f"{url.scheme}_proxy")
    exempt = ["127.0.0.0/8", "::1", *variable("no_proxy").lower().split(",")]
    if not proxy or host == "localhost" or any(_covers(e.strip(), host, port) for e in exempt):
        return ""
    return proxy if "://" in proxy else f"http://{proxy}"


def _covers(entry: str, host: str, port: int) -> bool:
    if entry == "*":
        return True
    try:
        address = ip_address(host)
    except ValueError:
        domain = entry.removesuffix(f":{port}")
        if domain.startswith((".", "*.")):
            return host.endswith(domain.removeprefix("*"))
        return bool(domain) and f".{host}".endswith(f".{domain}")
    with suppress(ValueError):
        return address in ip_network(entry, strict=False)
    return entry in (f"{address}:{port}", f"[{address}]:{port}")
