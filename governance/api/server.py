"""Serves the operations over HTTP. Every one needs a token, on loopback too."""

import asyncio
import getpass
import hmac
from concurrent.futures import Executor
from functools import partial
from typing import Any, get_origin

from aiohttp import web
from pydantic import ValidationError

from governance.api.address import local_token
from governance.api.operation import Access, Caller, ForbiddenError, Operation, Request
from governance.features import operations
from governance.service import Service
from governance.store import StoreError
from sidecar.errors import InputError, describe_invalid
from sidecar.parsing import parse_json
from sidecar.serving import healthy

MAX_REQUEST_BYTES = 16 << 20


def api_app(service: Service, threads: Executor) -> web.Application:
    token = local_token(service.settings).encode()

    async def handle(operation: Operation[Any, Any], request: web.Request) -> web.Response:
        offered = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if not hmac.compare_digest(offered.encode(errors="replace"), token):
            return _error(401, "send a valid token as `Authorization: Bearer TOKEN`")
        caller = Caller(getpass.getuser(), Access.ADMIN)
        try:
            if caller.access < operation.access:
                raise ForbiddenError(f"this needs the {operation.access.name.lower()} role")
            work = partial(_run, service, caller, operation, await _read(operation, request))
            body = await asyncio.get_running_loop().run_in_executor(threads, work)
        except InputError as error:
            return _error(getattr(error, "status", 400), str(error))
        except StoreError as error:
            return _error(503, str(error))
        return web.Response(text=body, content_type="application/json")

    app = web.Application(client_max_size=MAX_REQUEST_BYTES)
    app.router.add_get("/healthz", healthy)
    for operation in operations():
        app.router.add_route(operation.method, operation.path, partial(handle, operation))
    return app


def _run(service: Service, caller: Caller, operation: Operation[Any, Any], request: Request) -> str:
    service.drain()
    return str(operation.run(service, caller, request).model_dump_json())


async def _read(operation: Operation[Any, Any], request: web.Request) -> Request:
    model: type[Request] = operation.request_type
    if operation.method == "GET":
        lists = {n for n, f in model.model_fields.items() if get_origin(f.annotation) is list}
        query = request.query
        fields = {name: query.getall(name) if name in lists else query[name] for name in query}
    else:
        try:
            fields = parse_json(await request.read() or b"{}")
        except ValueError as error:
            raise InputError(f"the body isn't JSON: {error}") from None
        if not isinstance(fields, dict):
            raise InputError("the body must be a JSON object")
    try:
        return model.model_validate(fields | dict(request.match_info))
    except ValidationError as error:
        raise InputError(describe_invalid(error)) from None


def _error(status: int, message: str) -> web.Response:
    return web.json_response({"error": message}, status=status)
