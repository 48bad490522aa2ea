"""HTTPS_PROXY and NO_PROXY. The upstreams' names exist only in a proxy on loopback."""

import http.client
import http.server
import json
import os
import ssl
import threading
from base64 import b64encode

import pytest

from sidecar import http_client
from tests.support.certificates import make_certificates
from tests.support.processes import json_lines, running_up, sidecar_process
from tests.support.upstream import completion, say

HOST = "models.invalid"
LOGIN = "Basic " + b64encode(b"ada:p@ss").decode()
ASKED = json.dumps({"messages": [{"role": "user", "content": "Hello."}]}).encode()


@pytest.fixture(autouse=True)
def no_proxies(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def company(tmp_path, monkeypatch):
    """Wants a login, and answers for the upstream itself. Yields what it was asked."""
    certificates, asked = make_certificates(tmp_path, HOST), []
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificates.server)

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_CONNECT(self):
            asked.append(f"CONNECT {self.path}")
            is_allowed = self.headers["Proxy-Authorization"] == LOGIN and HOST in self.path
            self.send_response(200 if is_allowed else 407)
            self.end_headers()
            if is_allowed:
                with tls.wrap_socket(self.connection, server_side=True) as tunnel:
                    Handler(tunnel, self.client_address, self.server)

        def do_POST(self):
            asked.append(f"POST {self.path} {self.headers['Proxy-Authorization']}")
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(completion(say("Good morning."))).encode())

        def log_message(self, *arguments):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        for name in ("HTTPS_PROXY", "HTTP_PROXY"):
            monkeypatch.setenv(name, f"http://ada:p%40ss@127.0.0.1:{server.server_port}")
        monkeypatch.setenv("SSL_CERT_FILE", str(certificates.ca))
        yield asked
        server.shutdown()


def test_the_relay_goes_by_the_proxy_and_reaches_loopback_directly(company, upstream, data_dir):
    upstream.script(lambda messages: say("Good morning."))
    names = {"tls": f"https://{HOST}", "plain": f"http://{HOST}", "near": upstream.url}
    names["barred"] = "https://barred.invalid"
    with running_up(data_dir, *(f"--upstream={n}={url}" for n, url in names.items())) as up:

        def post(name):
            url = f"{up.url}/upstreams/{name}/v1/chat/completions"
            return http_client.request(url, ASKED, timeout=60)

        assert [post(name).status for name in ("tls", "plain", "near")] == [200] * 3
        assert company == [
            f"CONNECT {HOST}:443",
            "POST /v1/chat/completions None",
            f"POST http://{HOST}/v1/chat/completions {LOGIN}",
        ]
        assert [task.ending for task in up.tasks(3)] == ["completed"] * 3
        refused = post("barred")
        assert refused.status == 502
        assert b"by the proxy 127.0.0.1: the proxy answered 407" in refused.body
        assert "p%40ss" not in up.log.read_text()


def test_blocking_requests_go_by_the_proxy_but_never_show_it_our_token(company, monkeypatch):
    for url, is_ours in ((f"https://{HOST}/a", True), (f"http://{HOST}/b", False)):
        assert http_client.request(url, b"{}", timeout=60, is_ours=is_ours).status == 200
    assert company == [f"CONNECT {HOST}:443", "POST /a None", f"POST http://{HOST}/b {LOGIN}"]

    def refuse(connection):
        raise OSError(f"would connect to {connection.host}")

    monkeypatch.setattr(http.client.HTTPConnection, "connect", refuse)
    with pytest.raises(http_client.NoAnswerError, match=f"would connect to {HOST}"):
        http_client.request(f"http://{HOST}/c", b"{}", timeout=60, is_ours=True)


def test_doctor_checks_an_upstream_through_the_proxy(company):
    upstreams = json.dumps({"a": f"https://{HOST}", "b": "https://barred.invalid"})
    checks = json_lines("doctor", expect=1, SIDECAR_PROXY_UPSTREAMS=upstreams)
    reached, barred = (check for check in checks if check["check"] == "upstream")
    assert (reached["status"], barred["status"]) == ("ok", "failed")
    assert "407" in barred["detail"] and "NO_PROXY" in barred["fix"]
    assert "p%40ss" not in str(checks)


@pytest.mark.parametrize(
    ("url", "is_proxied"),
    [
        ("https://api.example", True),
        ("https://corp.example", False),
        ("https://llm.corp.example:8443", False),
        ("https://notcorp.example", True),
        ("https://ported.example:8443", False),
        ("https://ported.example:9443", True),
        ("https://192.0.2.7", False),
        ("https://198.51.100.7", True),
        ("https://localhost:8000", False),
        ("https://[::1]:8000", False),
        ("http://api.example", False),
    ],
)
def test_no_proxy(monkeypatch, url, is_proxied):
    monkeypatch.setenv("https_proxy", "proxy.example:3128")
    monkeypatch.setenv("NO_PROXY", ".corp.example, ported.example:8443, 192.0.2.0/24")
    assert http_client.proxy_for(url) == ("http://proxy.example:3128" if is_proxied else None)


def test_a_socks_proxy_is_refused_at_the_start():
    flags = ("--port", "0", "--upstream", f"https://{HOST}")
    done = sidecar_process("proxy", *flags, expect=2, HTTPS_PROXY="socks5://127.0.0.1:1")
    assert "HTTPS_PROXY must be a URL" in done.stderr
