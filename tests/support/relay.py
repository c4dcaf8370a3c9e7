"""A loopback relay in front of the lab, through which a test sees requests and makes them fail."""

import json
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler

import urllib3

from support.repository import serving

DROP = "drop"
_PASSED_ON = ("Content-Type", "Accept", "User-Agent")


@contextmanager
def relay(case, before, after=lambda method, path: None):
    """Points the case at the relay. `before` may return a status, an answer, or DROP.

    `after` runs once the lab has answered, and may return DROP to keep that answer back.
    """
    lab = case.lab
    pool = urllib3.PoolManager(ca_certs=str(lab.ca_file), maxsize=16, retries=False)

    class Handler(BaseHTTPRequestHandler):
        def relay(self):
            body = self.rfile.read(int(self.headers.get("Content-Length") or 0))
            fault = before(self.command, self.path)
            if fault == DROP:
                return
            if isinstance(fault, dict):
                self.start(200, {"Content-Type": "application/json"})
                self.wfile.write(json.dumps(fault).encode())
                return
            if fault:
                self.start(fault, {"Content-Type": "application/json", "Retry-After": "0"})
                status = {"kind": "Status", "apiVersion": "v1", "code": fault, "message": "not now"}
                self.wfile.write(json.dumps(status).encode())
                return
            headers = {name: self.headers[name] for name in _PASSED_ON if name in self.headers}
            headers["Authorization"] = f"Bearer {lab.admin_token}"
            answer = pool.request(
                self.command,
                lab.server + self.path,
                body=body or None,
                headers=headers,
                preload_content=False,
            )
            with answer, suppress(OSError, urllib3.exceptions.HTTPError):
                if after(self.command, self.path) != DROP:
                    self.start(
                        answer.status, {"Content-Type": answer.headers.get("Content-Type", "")}
                    )
                    for chunk in answer.stream():
                        self.wfile.write(chunk)

        do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = relay

        def start(self, status, headers):
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()

        def log_message(self, *arguments):
            pass

    direct = case.env
    with serving(Handler) as address:
        nowhere = str(case.folder / "no-kubeconfig")
        case.env = direct | {"KUBECONFIG": nowhere, "HELM_KUBEAPISERVER": f"http://{address}"}
        try:
            yield
        finally:
            case.env = direct
