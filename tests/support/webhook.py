"""Stand up a complete admission webhook on the lab."""

import base64
import secrets
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field

from leadline.lab.certificates import Authority
from leadline.lab.webhook import WebhookServer

PORT = 8443  # the server listens on the Service's own port, and 443 would need root
CONFIG_MAPS = {
    "apiGroups": [""],
    "apiVersions": ["v1"],
    "resources": ["configmaps"],
    "operations": ["CREATE", "UPDATE"],
}
_NAMESPACE_LABEL = "kubernetes.io/metadata.name"


@dataclass
class Webhook:
    name: str
    """Of the Service and of the configuration. The webhook itself is NAME.example.com."""
    authority: Authority
    server: WebhookServer | None = None
    requests: list = field(default_factory=list)
    """What the `decide` that it was started with has been asked."""


def encoded(pem):
    return base64.b64encode(pem).decode()


def serving_certificate(authority, service, namespace):
    return authority.serving(f"{service}.{namespace}.svc")


def tls_secret(name, namespace, pair):
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": name, "namespace": namespace},
        "type": "kubernetes.io/tls",
        "data": {"tls.crt": encoded(pair.certificate), "tls.key": encoded(pair.key)},
    }


@contextmanager
def webhook(
    lab,
    namespace,
    decide=lambda request: None,
    *,
    rules=(CONFIG_MAPS,),
    mutating=False,
    side_effects="None",
    failure_policy="Fail",
    review_version="v1",
    wrong_ca=False,
    backend=True,
):
    """A webhook for one namespace, in force on entry. Its Service selects the label app=NAME.

    `side_effects` of "Some" or "Unknown" need Kubernetes 1.21 or older; later ones reject them.
    """
    hook = Webhook(f"hook-{secrets.token_hex(4)}", Authority())
    service = lab.api.create(
        {
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": {"name": hook.name, "namespace": namespace},
            "spec": {"selector": {"app": hook.name}, "ports": [{"port": PORT}]},
        }
    )
    # Kubernetes sets this label itself only since 1.21.
    scope = {_NAMESPACE_LABEL: namespace}
    lab.api.patch("v1", "Namespace", namespace, None, {"metadata": {"labels": scope}})
    entry = {
        "name": f"{hook.name}.example.com",
        "clientConfig": {
            "service": {"name": hook.name, "namespace": namespace, "port": PORT},
            "caBundle": encoded((Authority("other") if wrong_ca else hook.authority).certificate),
        },
        "rules": list(rules),
        "namespaceSelector": {"matchLabels": scope},
        "sideEffects": side_effects,
        "failurePolicy": failure_policy,
        "admissionReviewVersions": [review_version],
    }
    version = "v1beta1" if side_effects in ("Some", "Unknown") else "v1"
    api_version = f"admissionregistration.k8s.io/{version}"
    kind = f"{'Mutating' if mutating else 'Validating'}WebhookConfiguration"

    def recording(request):
        hook.requests.append(request)
        return decide(request)

    with ExitStack() as stack:
        stack.callback(lab.api.delete, api_version, kind, hook.name)
        _configure(lab.api, api_version, kind, hook.name, namespace, entry)
        if backend:
            address = (service["spec"]["clusterIP"], PORT)
            certificate = serving_certificate(hook.authority, hook.name, namespace)
            server = WebhookServer(address, certificate, recording)
            hook.server = stack.enter_context(closing(server))
        yield hook


def _configure(api, api_version, kind, name, namespace, entry):
    """The entry may ignore failures, so a stricter twin shows when the server has loaded both."""
    twin = {
        **entry,
        "name": f"twin.{entry['name']}",
        "rules": [{**CONFIG_MAPS, "resources": ["serviceaccounts"]}],
        "objectSelector": {"matchLabels": {"probe": name}},
        "failurePolicy": "Fail",
        "sideEffects": "None",
    }
    header = {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}}
    api.create({**header, "webhooks": [twin, entry]})
    path = f"/api/v1/namespaces/{namespace}/serviceaccounts?dryRun=All"
    probe = {"metadata": {"name": "probe", "labels": {"probe": name}}}

    def in_force():
        message = api.request("POST", path, probe)[1].get("message", "")
        return entry["name"] in message and "not found" not in message

    api.wait(in_force, f"the API server to call {name}")
    api.patch(api_version, kind, name, None, {"webhooks": [entry]})
