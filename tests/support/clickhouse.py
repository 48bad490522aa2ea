"""ClickHouse's HTTP interface over the embedded engine, for tests only.

It knows databases, parameters and their limit, settings, passwords and TLS, but no compression
or sessions.
Set SIDECAR_TEST_CLICKHOUSE_URL to test against a real server instead.
"""

import argparse
import base64
import os
import re
import socket
import ssl
import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import contextmanager, suppress
from email import message_from_bytes
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from tests.support.kafka import PASSWORD, free_port
from tests.support.processes import wait_for

_INSERT = re.compile(rb"\s*(INSERT INTO [^\n]+?) FORMAT (\w+)\n")
_MAX_FIELD_BYTES = 131_072
_OF_THE_PROTOCOL = {
    "query",
    "query_id",
    "database",
    "wait_end_of_query",
    "client_protocol_version",
    "enable_http_compression",
    "send_progress_in_http_headers",
    "http_headers_progress_interval_ms",
}


def _form_fields(content_type, body):
    """The client sends long parameters as a form."""
    form = message_from_bytes(f"Content-Type: {content_type}\r\n\r\n".encode() + body)
    return {
        part.get_param("name", header="Content-Disposition"): part.get_payload(decode=True).decode()
        for part in form.get_payload()
    }


class Engine:
    """Keeps idle connections by database and settings, since those stick to a connection."""

    def __init__(self, folder):
        import chdb

        chdb._chdb.set_signal_handlers_enabled(False)
        self._connect = lambda: chdb.connect(str(folder / "data"))
        self._folder = folder
        self._idle = defaultdict(list)
        self._keeps_it_open = self._connect()

    def run(self, arguments, body):
        parameters = {k[6:]: v for k, v in arguments.items() if k.startswith("param_")}
        setup = [f"USE `{arguments.get('database', 'default')}`"] + [
            f"SET {name} = '{value}'"
            for name, value in arguments.items()
            if name not in _OF_THE_PROTOCOL and not name.startswith("param_")
        ]
        sql = arguments.get("query", "").encode() + b"\n" + body
        with (
            self._connection(tuple(setup)) as db,
            tempfile.NamedTemporaryFile(dir=self._folder) as rows,
        ):
            if insert := _INSERT.match(sql):
                rows.write(sql[insert.end() :])
                rows.flush()
                sql = b"%s FROM INFILE '%s' FORMAT %s" % (insert[1], rows.name.encode(), insert[2])
            return db.query(sql.decode(), "TSV", params=parameters).bytes()

    @contextmanager
    def _connection(self, setup):
        try:
            db = self._idle[setup].pop()
        except IndexError:
            db = self._connect()
            for statement in setup:
                db.query(statement)
        try:
            yield db
        finally:
            self._idle[setup].append(db)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle_one_request(self):
        # The standard library's own stops at 64 KB, and parameters travel in the URL.
        self.raw_requestline = self.rfile.readline(1 << 20)
        if not (self.raw_requestline and self.parse_request()):
            self.close_connection = True
            return
        body = self._body()
        status, answer = self._answer(body)
        self.send_response_only(status)
        if status != 200 and (code := re.search(rb"Code: (\d+)", answer)):
            self.send_header("X-ClickHouse-Exception-Code", code[1].decode())
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    def _body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            length = int(self.headers.get("Content-Length", 0))
            if len(body := self.rfile.read(length)) < length:
                raise ConnectionError("the client left")
            return body
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size))
            self.rfile.readline()
        self.rfile.readline()
        return b"".join(chunks)

    def _answer(self, body):
        url = urlsplit(self.path)
        if url.path == "/ping":
            return 200, b"Ok.\n"
        expected = "Basic " + base64.b64encode(f"sidecar:{PASSWORD}".encode()).decode()
        if self.headers.get("Authorization") != expected:
            return 403, b"Code: 516. DB::Exception: Authentication failed. (AUTHENTICATION_FAILED)"
        try:
            arguments = dict(parse_qsl(url.query, keep_blank_values=True))
            if (kind := self.headers.get("Content-Type", "")).startswith("multipart/form-data"):
                arguments, body = arguments | _form_fields(kind, body), b""
            if any(len(value.encode()) > _MAX_FIELD_BYTES for value in arguments.values()):
                return 500, b"Code: 1000. HTML Form Exception: Field value too long"
            return 200, self.server.engine.run(arguments, body)
        except Exception as error:
            return 500, str(error).encode()


class Front:
    """The front in a process of its own, which can be killed and started again."""

    name = "chDB behind a test-only HTTP front"

    def __init__(self, folder, certificates=None):
        self.port, self.process = free_port(), None
        self.url = f"http{'s' * bool(certificates)}://sidecar:{PASSWORD}@127.0.0.1:{self.port}"
        self._arguments = [str(folder), str(self.port)]
        self._arguments += ["--pem", str(certificates.server)] if certificates else []

    def start(self, wait=True):
        command = [sys.executable, "-m", "tests.support.clickhouse", *self._arguments]
        self.process = subprocess.Popen(command, cwd=Path(__file__).parents[2])
        if wait:
            wait_for(self._is_listening)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def _is_listening(self):
        assert self.process.poll() is None, "the front ended"
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port), 1):
            return True
        return False


@contextmanager
def running_clickhouse(folder, certificates=None):
    """Yield a server's URL, with its credentials and without a database."""
    if url := os.environ.get("SIDECAR_TEST_CLICKHOUSE_URL"):
        yield url.rstrip("/")
        return
    front = Front(folder, certificates)
    try:
        front.start()
        yield front.url
    finally:
        front.kill()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("port", type=int)
    parser.add_argument("--pem", help="a key and its certificate, for TLS")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    engine = Engine(arguments.folder.resolve())
    ThreadingHTTPServer.request_queue_size = 128
    server = ThreadingHTTPServer(("127.0.0.1", arguments.port), Handler)
    server.engine = engine
    server.handle_error = lambda request, address: None  # Clients get killed, too.
    if arguments.pem:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(arguments.pem)
        server.socket = context.wrap_socket(
            server.socket, server_side=True, do_handshake_on_connect=False
        )
    server.serve_forever()


if __name__ == "__main__":
    main()
