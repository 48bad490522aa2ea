"""Relays a WebSocket message by message. Nothing on it is assessed."""

import asyncio
from contextlib import suppress

import aiohttp
from aiohttp import WSMsgType, web
from multidict import CIMultiDict
from yarl import URL

_Socket = web.WebSocketResponse | aiohttp.ClientWebSocketResponse


def wants_websocket(request: web.Request) -> bool:
    return request.headers.get("Upgrade", "").lower() == "websocket"


async def relay_websocket(
    request: web.Request,
    session: aiohttp.ClientSession,
    url: URL,
    headers: CIMultiDict[str],
    proxy: URL | None,
) -> web.StreamResponse:
    protocols = headers.get("Sec-WebSocket-Protocol", "").replace(",", " ").split()
    passed = [(k, v) for k, v in headers.items() if not k.lower().startswith("sec-websocket-")]
    try:
        upstream = await session.ws_connect(
            url, headers=passed, protocols=protocols, max_msg_size=0, proxy=proxy
        )
    except aiohttp.WSServerHandshakeError as error:
        return web.Response(status=error.status if error.status >= 400 else 502)
    async with upstream:
        chosen = [upstream.protocol] if upstream.protocol else []
        agent = web.WebSocketResponse(protocols=chosen, max_msg_size=0)
        await agent.prepare(request)
        await asyncio.gather(_pump(agent, upstream), _pump(upstream, agent))
        return agent


async def _pump(source: _Socket, target: _Socket) -> None:
    with suppress(aiohttp.ClientError, ConnectionError):
        async for message in source:
            if message.type is WSMsgType.TEXT:
                await target.send_str(message.data)
            elif message.type is WSMsgType.BINARY:
                await target.send_bytes(message.data)
    # 1006, for a lost connection, may not be sent.
    was_lost = source.close_code in (None, 0, aiohttp.WSCloseCode.ABNORMAL_CLOSURE)
    await target.close(code=aiohttp.WSCloseCode.GOING_AWAY if was_lost else source.close_code or 0)
