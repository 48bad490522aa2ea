"""Where a request goes, and which of its headers go with it."""

from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import unquote

from multidict import CIMultiDict, MultiMapping
from yarl import URL

from sidecar.capture.compression import ENCODINGS
from sidecar.capture.proxy.settings import ProxySettings
from sidecar.errors import InputError
from sidecar.http_client import proxy_for

_HOP_BY_HOP = frozenset(
    (
        "connection",
        "keep-alive",
        "proxy-connection",
        "proxy-authenticate",
        "proxy-authorization",
        "te",
        "trailer",
        "transfer-encoding",
        "upgrade",
    )
)
OUR_HEADERS = "x-sidecar-"


class NoRouteError(Exception):
    def __init__(self, message: str, agent: str | None) -> None:
        super().__init__(message)
        self.agent = agent


@dataclass(frozen=True, slots=True)
class Route:
    url: str
    path: str
    """Without our prefixes and without the query, which can hold a key."""
    agent: str | None
    upstream: str


def route(raw_path: str, settings: ProxySettings) -> Route:
    """Take off `/agents/NAME` and `/upstreams/NAME`, and append the rest to the upstream's URL."""
    path, mark, query = raw_path.partition("?")
    named: dict[str, str] = {}
    while len(parts := path.split("/", 3)) == 4 and parts[1] in {"agents", "upstreams"} - {*named}:
        named[parts[1]], path = unquote(parts[2]), "/" + parts[3]
    if not path.startswith("/") or ".." in unquote(path).replace("\\", "/").split("/"):
        raise NoRouteError("the path must stay below the upstream's URL", named.get("agents"))
    name = named.get("upstreams")
    upstream = settings.upstream if name is None else settings.upstreams.get(name)
    if upstream is None:
        choices = ", ".join(f"/upstreams/{each}" for each in settings.upstreams)
        remedy = f"Begin the path with one of: {choices}" if choices else "Give it --upstream URL."
        raise NoRouteError(
            f"the sidecar has no upstream for this path. {remedy}", named.get("agents")
        )
    return Route(upstream + path + mark + query, path, named.get("agents"), upstream)


def company_proxies(settings: ProxySettings) -> dict[str, URL]:
    """The proxy of each upstream that has one. Read once: aiohttp would look for every call."""
    proxies = {}
    for upstream in filter(None, [settings.upstream, *settings.upstreams.values()]):
        if proxy := proxy_for(upstream):
            with suppress(ValueError):
                if (url := URL(proxy)).scheme in ("http", "https") and url.host:
                    proxies[upstream] = url
                    continue
            name = f"{URL(upstream).scheme.upper()}_PROXY"
            raise InputError(
                f"{name} must be a URL such as http://proxy:3128; SOCKS isn't supported. To reach"
                f" {upstream} directly, add its host to NO_PROXY."
            )
    return proxies


def end_to_end(headers: MultiMapping[str]) -> CIMultiDict[str]:
    kept = CIMultiDict(headers)
    named = ",".join(headers.getall("Connection", ())).replace(",", " ").split()
    for name in (*_HOP_BY_HOP.intersection(map(str.lower, headers)), *named):
        kept.popall(name, None)
    return kept


def for_upstream(headers: MultiMapping[str]) -> CIMultiDict[str]:
    forwarded = end_to_end(headers)
    for name in map(str.lower, headers):
        if name.startswith(OUR_HEADERS) or name in ("host", "expect"):
            forwarded.popall(name, None)
    if (offered := forwarded.get("Accept-Encoding")) and (
        readable := _readable(offered)
    ) != offered:
        forwarded["Accept-Encoding"] = readable
    return forwarded


@lru_cache(maxsize=16)
def _readable(encodings: str) -> str:
    offered = encodings.split(",")
    readable = [each for each in offered if each.partition(";")[0].strip().lower() in ENCODINGS]
    return ",".join(readable).strip() or "identity"
