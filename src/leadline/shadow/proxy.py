"""The loopback server that Helm takes for the cluster."""

import hmac
import secrets
import selectors
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from leadline.model.http import JSON, Reply, Request

Respond = Callable[[Request], Reply]


@contextmanager
def serving(respond: Respond) -> Iterator[str]:
    """Yields the server's URL. Its path is a secret: Helm sends no token over plain HTTP.

    Raises whatever `respond` raised, once the block is over.
    """
    server = _Server(respond)
    stop, stopped = socket.socketpair()
    thread = threading.Thread(target=server.accept_until, args=(stopped,), daemon=True)
    thread.start()
    with server, stop, stopped:
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}{server.prefix}"
        finally:
            stop.send(b".")
            thread.join()
    if server.failures:
        raise server.failures[0]


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024  # An install creates all objects of one kind at once.

    def __init__(self, respond: Respond) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.respond = respond
        self.prefix = f"/{secrets.token_hex(16)}"
        self.failures: list[Exception] = []

    def server_bind(self) -> None:
        """HTTPServer's own looks up the host's name, which can take seconds."""
        self.socket.bind(self.server_address)
        self.server_address = self.socket.getsockname()

    def accept_until(self, stopped: socket.socket) -> None:
        """Unlike `serve_forever`, this ends at once instead of at its next poll."""
        with selectors.DefaultSelector() as selector:
            selector.register(self.socket, selectors.EVENT_READ)
            selector.register(stopped, selectors.EVENT_READ)
            while all(key.fileobj is not stopped for key, _ in selector.select()):
                self.handle_request()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, format: str, *args: object) -> None:
        """A request line holds the secret."""

    def _answer(self) -> None:
        prefix = self.server.prefix
        if not hmac.compare_digest(self.path[: len(prefix)].encode(), prefix.encode()):
            self.close_connection = True
            self._send(Reply.failure(403, "Forbidden", "this proxy serves only leadline's Helm"))
            return
        request = Request(
            self.command,
            self.path[len(prefix) :],
            self.rfile.read(int(self.headers.get("Content-Length") or 0)),
            self.headers.get("Content-Type", JSON),
            self.headers.get("Accept", JSON),
        )
        try:
            reply = self.server.respond(request)
        except Exception as error:
            self.server.failures.append(error)
            reply = Reply.failure(400, "BadRequest", "leadline could not answer")
        self._send(reply, stream=reply.ok and "watch" in request.query)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _answer

    def _send(self, reply: Reply, stream: bool = False) -> None:
        length = "Connection: close" if stream else f"Content-Length: {len(reply.body)}"
        head = (
            f"HTTP/1.1 {reply.status} \r\nContent-Type: {reply.content_type}\r\n"
            f"Cache-Control: no-store\r\n{length}\r\n\r\n"
        )
        self.wfile.write(head.encode() + reply.body)
        if stream:
            # No more events will come, but Helm reopens a watch that ends. Wait until it hangs up.
            self.close_connection = True
            self.rfile.read(1)
