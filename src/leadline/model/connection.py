"""How to reach a cluster, as the user said it on the command line."""

from msgspec import Struct


class ConnectionFlags(Struct, frozen=True, kw_only=True):
    """Helm's connection flags. `None` leaves the choice to the environment and the kubeconfig."""

    kubeconfig: str | None = None
    context: str | None = None
    namespace: str | None = None
    apiserver: str | None = None
    token: str | None = None
    as_user: str | None = None
    as_groups: tuple[str, ...] | None = None
    ca_file: str | None = None
    tls_server_name: str | None = None
    insecure_skip_tls_verify: bool | None = None
