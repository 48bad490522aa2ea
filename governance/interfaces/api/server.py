"""Serves the operations over HTTP. Every one needs a token, on loopback too."""

import asyncio
import hmac
import json
import sqlite3
from collections.abc import Callable
from concurrent.futures import Executor
from functools import cache, partial
from typing import Any, TypeVar, get_origin

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import ValidationError

from governance.core.errors import ForbiddenError
from governance.core.operation import MAX_REQUEST_BYTES, Caller, Operation, Request
from governance.core.service import Service
from governance.core.store import StoreError
from governance.features.discovery import operations
from governance.features.tokens.state import Tokens
from governance.interfaces.api.address import local_caller, local_token
from governance.interfaces.api.dispatch import perform
from governance.interfaces.api.openapi import openapi_document
from sidecar.errors import InputError, describe_disk_fault, describe_invalid
from sidecar.parsing import MAX_CALL_VALUES, MAX_VALUES, TooLargeError, parse_json
from sidecar.process.monitoring import Monitor
from sidecar.process.serving import bearer_token

Result = TypeVar("Result")


class _TooLargeError(InputError):
    status = 413


def api_app(service: Service, threads: Executor, monitor: Monitor | None = None) -> web.Application:
    own_token = local_token(service.settings).encode()
    declared = operations()
    document = cache(lambda: json.dumps(openapi_document(declared)))

    async def in_thread(work: Callable[..., Result], *arguments: Any) -> Result:
        return await asyncio.get_running_loop().run_in_executor(threads, work, *arguments)

    async def identify(request: web.Request) -> Caller | None:
        if not (offered := bearer_token(request)):
            return None
        if hmac.compare_digest(offered.encode(errors="replace"), own_token):
            return local_caller()
        return await in_thread(lambda: service.part(Tokens).caller(offered))

    async def handle(operation: Operation[Any, Any], request: web.Request) -> web.Response:
        try:
            if not (caller := await identify(request)):
                return _error(401, "send a valid token as `Authorization: Bearer TOKEN`")
            if not caller.access.allows(operation.access):
                raise ForbiddenError(
                    f"this needs the {operation.access.name.lower()} role,"
                    f" and {caller.name} has the {caller.access.name.lower()} role"
                )
            read = partial(_fields, operation, request, await _body(operation, request))
            body = await in_thread(lambda: _run(service, caller, operation, read()))
        except InputError as error:
            return _error(getattr(error, "status", 400), str(error))
        except (StoreError, sqlite3.Error, OSError) as error:
            return _error(503, describe_disk_fault(error, service.settings.data_dir))
        return web.Response(text=body, content_type="application/json")

    async def describe(request: web.Request) -> web.Response:
        return web.Response(text=await in_thread(document), content_type="application/json")

    app = web.Application(client_max_size=MAX_REQUEST_BYTES, middlewares=[_errors_as_json])
    (monitor or Monitor()).add_routes(app)
    app.router.add_get("/openapi.json", describe)
    for operation in declared:
        app.router.add_route(operation.method, operation.path, partial(handle, operation))
    return app


@web.middleware
async def _errors_as_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except web.HTTPError as error:
        return _error(error.status, f"{error.reason}. /openapi.json describes the API.")


def _run(service: Service, caller: Caller, operation: Operation[Any, Any], request: Request) -> str:
    return str(perform(service, operation, caller, request).model_dump_json())


async def _body(operation: Operation[Any, Any], request: web.Request) -> bytes:
    if operation.method == "GET":
        return b""
    limit = operation.request_type.max_body_bytes
    try:
        return await request.clone(client_max_size=limit).read()
    except web.HTTPRequestEntityTooLarge:
        raise _TooLargeError(f"the body is over {limit >> 20} MiB") from None


def _fields(operation: Operation[Any, Any], request: web.Request, body: bytes) -> Request:
    """Runs on a thread: under `up`, the loop also relays the agents' calls."""
    model: type[Request] = operation.request_type
    if operation.method == "GET":
        lists = {n for n, f in model.model_fields.items() if get_origin(f.annotation) is list}
        query = request.query
        fields = {name: query.getall(name) if name in lists else query[name] for name in query}
    else:
        is_bulk = model.max_body_bytes > MAX_REQUEST_BYTES
        try:
            fields = parse_json(body or b"{}", MAX_VALUES if is_bulk else MAX_CALL_VALUES)
        except TooLargeError as error:
            raise _TooLargeError(f"the body is {error}") from None
        except ValueError as error:
            raise InputError(f"the body isn't JSON: {error}") from None
        if not isinstance(fields, dict):
            raise InputError("the body must be a JSON object")
    try:
        return model.model_validate(fields | dict(request.match_info))
    except ValidationError as error:
        raise InputError(describe_invalid(error)) from None


def _error(status: int, message: str) -> web.Response:
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
    return web.json_response({"error": message}, status=status, headers=headers)
