"""The `oidc` auth provider. The `kubernetes` client, slow to import, does the refreshing."""

import base64
import os
import ssl
import tempfile
import time
from pathlib import Path
from typing import Any

import msgspec
import yaml

from leadline.kube.identity import SetupError, file_or_data
from leadline.kube.kubeconfig_file import AuthProvider, read_document

_MARGIN_SECONDS = 10
# The client refreshes only a token that it can parse. This one says {"exp":0}.
_EXPIRED_TOKEN = "e30.eyJleHAiOjB9.e30"


def id_token(provider: AuthProvider, entry: tuple[Path, str] | None) -> tuple[str, float]:
    """A current token, and the time at which to ask again."""
    if provider.name != "oidc":
        raise SetupError(f"auth provider {provider.name!r} is not supported: use an exec plugin")
    config = provider.config
    if entry and _expiry(config.get("id-token", "")) <= time.time():
        # An issuer may accept each refresh token only once. So start from the file, which Helm
        # or kubectl may have updated, and save the new one there as they do.
        path, user = entry
        document = read_document(path)
        config = _provider_config(document, user)
        if _expiry(config.get("id-token", "")) <= time.time():
            if not os.access(path, os.W_OK):
                raise SetupError(f"the OIDC token has expired, and {path} cannot take a new one")
            config.update(_refresh(config))
            _save(path, document)
    return config["id-token"], _expiry(config["id-token"])


def _expiry(token: str) -> float:
    try:
        claims = msgspec.json.decode(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
        return float(claims["exp"]) - _MARGIN_SECONDS
    except (LookupError, TypeError, ValueError):
        return 0


def _provider_config(document: Any, user: str) -> dict[str, str]:
    try:
        users = {entry.get("name"): entry for entry in document["users"]}
        config: dict[str, str] = users[user]["user"]["auth-provider"]["config"]
    except (LookupError, TypeError, AttributeError):
        raise SetupError("the kubeconfig has no OIDC settings for its user") from None
    return config


def _refresh(config: dict[str, str]) -> dict[str, str]:
    for key in ("refresh-token", "idp-issuer-url", "client-id"):
        if not config.get(key):
            raise SetupError(f"the OIDC token has expired, and the kubeconfig has no {key}")
    with tempfile.TemporaryDirectory(prefix="leadline-") as folder:
        authority = Path(folder, "ca.pem")
        authority.write_bytes(_issuer_authority(config))
        settings = {
            "idp-issuer-url": config["idp-issuer-url"].rstrip("/"),
            "idp-certificate-authority": str(authority),
            "client-id": config["client-id"],
            "client-secret": config.get("client-secret", ""),
            "refresh-token": config["refresh-token"],
            "id-token": _EXPIRED_TOKEN,
        }
        try:
            _refresh_in_place(settings)
        except Exception as error:  # Four libraries raise here, and some quote the request.
            raise SetupError(f"refreshing the OIDC token failed ({type(error).__name__})") from None
    if settings["id-token"] == _EXPIRED_TOKEN:  # The client swallows some refusals.
        raise SetupError("the OIDC issuer refused to refresh the token")
    return {key: settings[key] for key in ("id-token", "refresh-token")}


def _issuer_authority(config: dict[str, str]) -> bytes:
    """Given no CA, the client would verify nothing, so the usual ones are spelled out."""
    import certifi  # The client's own bundle: a system that keeps its CAs in a folder lists none.

    data = config.get("idp-certificate-authority-data", "")
    path = "" if data else config.get("idp-certificate-authority", "")
    if authority := file_or_data("OIDC issuer's CA", path, data):
        return authority
    system = ssl.create_default_context().get_ca_certs(binary_form=True)
    return "".join([certifi.contents(), *map(ssl.DER_cert_to_PEM_cert, system)]).encode()


def _refresh_in_place(settings: dict[str, str]) -> None:
    from kubernetes.client import Configuration
    from kubernetes.config.kube_config import KubeConfigLoader

    user = {"auth-provider": {"name": "oidc", "config": settings}}
    kubeconfig = {
        "contexts": [{"name": "only", "context": {"cluster": "only", "user": "only"}}],
        "clusters": [{"name": "only", "cluster": {}}],
        "users": [{"name": "only", "user": user}],
    }
    KubeConfigLoader(kubeconfig, active_context="only").load_and_set(Configuration())


def _save(path: Path, document: Any) -> None:
    """In place, as client-go does, which keeps links, mounts, the owner and the mode."""
    try:
        path.write_bytes(yaml.safe_dump(document, encoding="utf-8", sort_keys=False))
    except OSError as error:
        raise SetupError(f"cannot save the new OIDC token in {path}: {error.strerror}") from None
