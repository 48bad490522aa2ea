"""Checks that the proxy can reach each upstream, by a company's proxy where one is set."""

import ssl
from base64 import b64encode
from collections.abc import Iterator
from contextlib import closing
from http.client import HTTPConnection, HTTPException, HTTPSConnection

from yarl import URL

from governance.interfaces.doctor.checks import Check, failed, passed
from sidecar.capture.proxy.routing import company_proxies
from sidecar.capture.proxy.settings import ProxySettings
from sidecar.settings import Settings

_SECONDS = 5


def check_upstreams(settings: Settings) -> Iterator[Check]:
    """Opens a connection, with TLS, but sends no request: it needs no key and costs nothing."""
    ours = ProxySettings.load()
    proxies = company_proxies(ours)
    for url in filter(None, [ours.upstream, *ours.upstreams.values()]):
        proxy = proxies.get(url)
        place = f"{url}, by the proxy {proxy.host}," if proxy else url
        try:
            with closing(_connection(URL(url), proxy)) as connection:
                connection.connect()
        except ssl.SSLError as error:
            yield failed("upstream", f"{place} fails: {error}", "Name its CA in SSL_CERT_FILE.")
        except (OSError, HTTPException) as error:
            fix = "Check the URL and the network. Behind a company's proxy, set HTTPS_PROXY."
            if proxy:
                fix = "Check the proxy's URL and login, or add the upstream's host to NO_PROXY."
            yield failed("upstream", f"{place} fails: {error}", fix)
        else:
            yield passed("upstream", f"{place} accepts connections")


def _connection(url: URL, proxy: URL | None) -> HTTPConnection:
    # http.client opens a tunnel only over plain HTTP. Otherwise the proxy alone is checked.
    if proxy is None or (proxy.scheme, url.scheme) != ("http", "https"):
        first = proxy or url
        kind = HTTPSConnection if first.scheme == "https" else HTTPConnection
        return kind(str(first.host), first.port, timeout=_SECONDS)
    connection = HTTPSConnection(str(proxy.host), proxy.port, timeout=_SECONDS)
    login = b64encode(f"{proxy.user}:{proxy.password or ''}".encode()).decode()
    headers = {"Proxy-Authorization": f"Basic {login}"} if proxy.user else {}
    connection.set_tunnel(str(url.host), url.port, headers)
    return connection
