"""A request to the API server and its reply, as plain data."""

from msgspec import Struct

JSON = "application/json"


class Request(Struct, frozen=True):
    method: str
    target: str
    """The path and query, without the server's own prefix."""
    body: bytes = b""
    content_type: str = JSON
    accept: str = JSON


class Reply(Struct, frozen=True):
    status: int
    body: bytes = b""
    content_type: str = JSON
    warnings: tuple[str, ...] = ()
    """The text of each `Warning` header."""

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300
