"""Real servers on loopback, started by the project's own scripts, and a proxy to put before one."""

import contextlib
import http.client
import http.server
import os
import random
import shlex
import shutil
import socket
import ssl
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import pytest

from readers import io as storage
from tests.files import ROOT

_TLS_HANDSHAKE = b"\x16"


@contextlib.contextmanager
def environment(variables):
    """For this process's clients, which remember their settings, and for its children."""
    import fsspec.config

    with pytest.MonkeyPatch.context() as patch:
        for name in ("AWS_PROFILE", "AWS_SESSION_TOKEN", "AWS_ENDPOINT_URL_S3"):
            patch.delenv(name, raising=False)
        for name, value in variables.items():
            patch.setenv(name, value)
        patch.setitem(fsspec.config.conf, "gs", {"token": "anon"})
        _forget_clients()
        try:
            yield
        finally:
            patch.undo()
            _forget_clients()


def _forget_clients():
    storage.configure(storage.Settings(s3_region_name=uuid.uuid4().hex))
    storage.configure(None)
    for module, name in (("s3fs", "S3FileSystem"), ("gcsfs.core", "GCSFileSystem")):
        if module in sys.modules:
            getattr(sys.modules[module], name).clear_instance_cache()


@contextlib.contextmanager
def running(name):
    """Starts scripts/NAME.sh, and sets what it exports. Gives those, and STATE_DIR."""
    with tempfile.TemporaryDirectory(prefix=f"{name}-") as state:
        script = ROOT / "scripts" / f"{name}.sh"
        env = os.environ | {"STATE_DIR": state, "PYTHON": sys.executable}
        try:
            lines = subprocess.check_output([script, "start"], env=env, text=True).splitlines()
            exported = dict(shlex.split(line)[1].split("=", 1) for line in lines)
            with environment(exported):
                yield exported | {"STATE_DIR": state}
        finally:
            subprocess.run([script, "stop"], env=env, check=True)


def new_url(scheme="s3"):
    return f"{scheme}://data/{uuid.uuid4().hex[:8]}"


def upload(folder, url):
    files = [path for path in Path(folder).rglob("*") if path.is_file()]
    storage.in_parallel(lambda p: storage.copy(str(p), f"{url}/{p.relative_to(folder)}"), files, 8)
    return url


def download(url, folder):
    names = [entry.name for entry in storage.list_tree(url)]
    storage.in_parallel(lambda name: storage.copy(f"{url}/{name}", f"{folder}/{name}"), names)
    return folder


class Seen(NamedTuple):
    method: str
    path: str
    """With its query, unquoted."""
    headers: http.client.HTTPMessage


class Proxy(http.server.ThreadingHTTPServer):
    """Counts, delays and breaks the requests that it passes on to a server on loopback."""

    request_queue_size = 256
    FAULTS = ("503", "500", "hang up", "lose the answer", "cut the answer")

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.target_port = int(target.rpartition(":")[2])
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.seen, self.connections, self.faults = [], 0, []
        self.delay_s = 0
        self.fault_for = lambda request: None
        self.waiting = self.most_waiting = self.answered_bytes = 0
        self.lock = threading.Condition()
        self.awaited, self.tls = 0, None

    def hold_until_waiting(self, count):
        """Answers nothing until that many requests wait at once, or a minute has passed."""
        self.awaited, self.most_waiting = count, 0

    def serve_tls(self, folder):
        """Also answers https://, for itself and as an `https_proxy`. Gives its certificate.

        Whatever host a client asks for, it reaches the server on loopback.
        """
        certificate, key = Path(folder, "certificate.pem"), Path(folder, "key.pem")
        names = "IP:127.0.0.1,DNS:storage.googleapis.com,DNS:www.googleapis.com"
        command = shlex.split("openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=loopback")
        command += ["-addext", f"subjectAltName={names}", "-keyout", key, "-out", certificate]
        subprocess.run(command, check=True, capture_output=True)
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(certificate, key)
        return str(certificate)

    def fail_share(self, share):
        rng = random.Random(0)
        self.fault_for = lambda _: rng.choice(self.FAULTS) if rng.random() < share else None

    def slow_down_after(self, requests, delay_s):
        def watch(_):
            self.delay_s = delay_s * (len(self.seen) > requests)

        self.fault_for = watch

    def count(self, method, part=""):
        return sum(request.method == method and part in request.path for request in self.seen)

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError | ssl.SSLError):
            super().handle_error(request, client_address)


class _Relay(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    is_tunnel = False

    def handle(self):
        with self.server.lock:
            self.server.connections += 1
        self.upstream = http.client.HTTPConnection("127.0.0.1", self.server.target_port)
        with contextlib.closing(self.upstream):
            if self.server.tls and self.request.recv(1, socket.MSG_PEEK) == _TLS_HANDSHAKE:
                self.handle_tls()
            else:
                super().handle()

    def handle_tls(self):
        with self.server.tls.wrap_socket(self.request, server_side=True) as self.request:
            self.setup()
            super().handle()
        self.close_connection = True

    def do_CONNECT(self):
        self.answer(200, [], b"")
        self.is_tunnel = True
        self.handle_tls()

    def relay(self):
        proxy, request = self.server, Seen(self.command, unquote(self.path), self.headers)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with proxy.lock:
            proxy.seen.append(request)
            if fault := proxy.fault_for(request):
                proxy.faults.append(fault)
            proxy.waiting += 1
            proxy.most_waiting = max(proxy.most_waiting, proxy.waiting)
            proxy.lock.notify_all()
            if not proxy.lock.wait_for(lambda: proxy.most_waiting >= proxy.awaited, 60):
                proxy.awaited = 0
        time.sleep(proxy.delay_s)
        with proxy.lock:
            proxy.waiting -= 1
        if fault == "hang up":
            return self.hang_up()
        if fault and fault.isdigit():
            return self.answer(int(fault), [("Content-Length", "0")], b"")
        headers = {k: v for k, v in self.headers.items() if k.lower() != "expect"}
        if self.is_tunnel:
            del headers["Host"]  # The emulator serves objects only under its own name.
        self.upstream.request(self.command, self.path, body, headers)
        response = self.upstream.getresponse()
        # A client may hang up early in a large object, so that is passed on as it comes.
        if not fault and (response.length or 0) > 32 << 20:
            with proxy.lock:
                proxy.answered_bytes += response.length
            self.answer(response.status, response.getheaders(), b"")
            return shutil.copyfileobj(response, self.wfile, 1 << 20)
        content = response.read()
        with proxy.lock:
            proxy.answered_bytes += len(content)
        if fault == "lose the answer":
            return self.hang_up()
        headers = [(k, v) for k, v in response.getheaders() if k.lower() != "transfer-encoding"]
        if response.getheader("Content-Length") is None:
            headers.append(("Content-Length", str(len(content))))
        self.answer(response.status, headers, content[: len(content) // 2] if fault else content)
        return self.hang_up() if fault else None

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

    def answer(self, status, headers, content):
        self.send_response_only(status)
        for header in headers:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(content)

    def hang_up(self):
        self.close_connection = True
        self.connection.shutdown(socket.SHUT_RDWR)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def proxied(variable="AWS_ENDPOINT_URL"):
    """Puts a proxy before the server that `variable` names."""
    with Proxy(os.environ[variable]) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.02], daemon=True).start()
        try:
            with environment({variable: proxy.url}):
                yield proxy
        finally:
            proxy.shutdown()
