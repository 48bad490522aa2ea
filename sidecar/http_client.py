"""Blocking HTTP requests, and the choice of a company's proxy for every outgoing client.

No redirect is followed, so text and tokens reach only the given URL.
"""

import ssl
import time
import urllib.request
from base64 import b64encode
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from http.client import HTTPException, IncompleteRead
from ipaddress import ip_address, ip_network
from typing import Any
from urllib.parse import unquote, urlsplit

from sidecar.parsing import as_dict, parse_json


class NoAnswerError(Exception):
    """The request got no HTTP answer. The message quotes no header, path or query."""

    def __init__(self, cause: str, *, is_transient: bool = True) -> None:
        super().__init__(cause)
        self.is_transient = is_transient


@dataclass(frozen=True, slots=True)
class Response:
    status: int
    reason: str
    body: bytes
    retry_after: float = 0
    """The seconds that the server asks us to wait."""

    def fields(self) -> dict[str, Any]:
        """The body as a JSON object, which is empty where the body is anything else."""
        with suppress(ValueError):
            return as_dict(parse_json(self.body))
        return {}


def is_transient_status(status: int) -> bool:
    """Whether the same request may succeed later."""
    return status in (408, 409, 429) or status >= 500


def proxy_for(url: str) -> str | None:
    """What HTTPS_PROXY, HTTP_PROXY and NO_PROXY say of this URL. Loopback is reached directly."""
    parts, proxies = urlsplit(url), urllib.request.getproxies()
    host = parts.hostname or ""
    if not (proxy := proxies.get(parts.scheme)) or host == "localhost":
        return None
    if urllib.request.proxy_bypass(parts.netloc.rpartition("@")[2]):
        return None
    with suppress(ValueError):
        if (address := ip_address(host)).is_loopback:
            return None
        for entry in proxies.get("no", "").split(","):
            with suppress(ValueError):
                if address in ip_network(entry.strip(), strict=False):
                    return None
    return proxy if "://" in proxy else f"http://{proxy}"


def request(
    url: str,
    body: bytes | None = None,
    headers: Mapping[str, str] | None = None,
    *,
    timeout: float,
    max_bytes: int = 1 << 20,
    is_ours: bool = False,
    tls: ssl.SSLContext | None = None,
) -> Response:
    """POST `body`, or GET without one. Any status is returned, with at most `max_bytes` of body.

    `timeout` bounds each wait for the server, and the time after which reading is given up.
    `is_ours` marks a sidecar's own port, whose token no proxy may see: only HTTPS goes by one.
    """
    deadline, parts, sent = time.monotonic() + timeout, urlsplit(url), dict(headers or {})
    login, _, host = parts.netloc.rpartition("@")
    if login:
        sent.setdefault("Authorization", f"Basic {b64encode(unquote(login).encode()).decode()}")
    opener = urllib.request.OpenerDirector()
    opener.add_handler(urllib.request.HTTPHandler())
    if proxy := (parts.scheme == "https" or not is_ours) and proxy_for(url):
        opener.add_handler(urllib.request.ProxyHandler({parts.scheme: proxy}))
    if proxy or parts.scheme == "https":
        opener.add_handler(urllib.request.HTTPSHandler(context=tls))
    opener.add_handler(urllib.request.UnknownHandler())
    try:
        prepared = urllib.request.Request(parts._replace(netloc=host).geturl(), body, sent)
        with opener.open(prepared, timeout=timeout) as response:
            data = bytearray()
            while len(data) < max_bytes and (chunk := response.read1(max_bytes - len(data))):
                if time.monotonic() > deadline:
                    raise TimeoutError("timed out")
                data += chunk
            if response.length and len(data) < max_bytes:
                raise IncompleteRead(bytes(data))
            wait = response.headers.get("Retry-After", "")
            seconds = float(wait) if wait.isdecimal() else 0
            return Response(response.status, response.reason, bytes(data), seconds)
    except OSError as error:
        raise NoAnswerError(f"no answer from {host}: {getattr(error, 'reason', error)}") from None
    except HTTPException as error:
        raise NoAnswerError(f"no answer from {host}: {type(error).__name__}") from None
    except ValueError:
        cause = "the URL or the token has characters that HTTP doesn't allow"
        raise NoAnswerError(cause, is_transient=False) from None
