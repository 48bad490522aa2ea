"""How commands and the console reach the store, whoever owns it."""

import json
import ssl
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote, urlencode

from filelock import Timeout

from governance.core.api_settings import ApiSettings
from governance.core.errors import ConflictError, ForbiddenError, NotFoundError
from governance.core.operation import AnswerT, Operation, Page, PagedRequest, RequestT, RowT
from governance.core.service import Service, open_service
from governance.core.store import DamagedStoreError, StoreError
from governance.core.store.embedded import ownership_lock
from governance.core.store.settings import ClickHouseSettings
from governance.features.lifecycle.damage import DamageRequest, find_damage, list_damage
from governance.ingestion.spool import sweep
from governance.interfaces.api.address import announced_url, local_caller, local_token, withdraw
from governance.interfaces.api.dispatch import perform
from sidecar import http_client
from sidecar.delivery.kafka.settings import KafkaSettings
from sidecar.delivery.spool import Spool
from sidecar.errors import InputError
from sidecar.settings import Settings
from sidecar.text import printable

PagedT = TypeVar("PagedT", bound=PagedRequest)

_ERRORS = {error.status: error for error in (ForbiddenError, NotFoundError, ConflictError)}
_PATIENCE_SECONDS = 5
_MAX_ANSWER_BYTES = 2 << 30


class Client(ABC):
    @abstractmethod
    def call(self, operation: Operation[RequestT, AnswerT], request: RequestT) -> AnswerT:
        """Raises InputError for a bad request, and StoreError when the store can't answer."""

    def every_row(
        self, operation: Operation[PagedT, Page[RowT]], request: PagedT
    ) -> Iterator[RowT]:
        while True:
            page = self.call(operation, request)
            yield from page.rows
            if page.next_cursor is None:
                return
            request = request.model_copy(update={"cursor": page.next_cursor})


class LocalClient(Client):
    def __init__(self, service: Service) -> None:
        self.service = service
        self._caller = local_caller()

    def call(self, operation: Operation[RequestT, AnswerT], request: RequestT) -> AnswerT:
        return perform(self.service, operation, self._caller, request)


class RemoteClient(Client):
    def __init__(self, url: str, token: str, ca_file: Path | None = None) -> None:
        self.url = url.rstrip("/")
        self._headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        try:
            self._tls = ssl.create_default_context(cafile=ca_file) if ca_file else None
        except OSError:
            raise InputError("holds no certificate in PEM format", ca_file) from None

    def call(self, operation: Operation[RequestT, AnswerT], request: RequestT) -> AnswerT:
        fields = request.model_dump(mode="json", exclude_none=operation.method == "GET")
        in_path = operation.path_fields
        path = operation.path.format(**{n: quote(str(fields.pop(n)), safe="") for n in in_path})
        if operation.method == "GET":
            answer = self._send(f"{path}?{urlencode(fields, doseq=True)}", None, 600)
        else:
            answer = self._send(path, json.dumps(fields).encode(), 600)
        return operation.answer_type.model_validate_json(answer)

    def is_alive(self) -> bool:
        with suppress(StoreError, InputError):
            return bool(self._send("/healthz", None, 5))
        return False

    def _send(self, path: str, body: bytes | None, timeout: float) -> bytes:
        try:
            response = http_client.request(
                self.url + path,
                body,
                self._headers,
                timeout=timeout,
                max_bytes=_MAX_ANSWER_BYTES,
                is_ours=True,
                tls=self._tls,
            )
        except http_client.NoAnswerError as error:
            raise StoreError(str(error)) from None
        if response.status < 300:
            return response.body
        if response.status == 401:
            raise ForbiddenError("the API doesn't accept the token in SIDECAR_API_TOKEN")
        message = response.fields().get("error", f"HTTP {response.status} from {self.url}{path}")
        kind = StoreError if response.status >= 500 else _ERRORS.get(response.status, InputError)
        raise kind(str(message))


def live_owner(settings: Settings) -> RemoteClient | None:
    url = announced_url(settings)
    owner = RemoteClient(url, local_token(settings)) if url else None
    return owner if owner and owner.is_alive() else None


@contextmanager
def connect(settings: Settings, *, names_damage: bool = True) -> Iterator[Client]:
    """Use the API that the settings name, or else this machine's, or else the store itself."""
    with _connected(settings) as client:
        try:
            yield client
        except (StoreError, KeyboardInterrupt):
            names_damage = False
            raise
        finally:
            if names_damage:
                _mention_damage(client)


def _mention_damage(client: Client) -> None:
    """Last, where it is seen. An answer from a damaged store looks like any other."""
    with suppress(StoreError, InputError):  # As from a server of 0.1.0.
        if isinstance(client, LocalClient):
            found = find_damage(client.service.store)
        else:
            found = client.call(list_damage, DamageRequest()).rows
        for fix in dict.fromkeys(each.fix for each in found):
            details = "; ".join(each.detail for each in found if each.fix == fix)
            print(
                f"Warning: answers may lack rows, as {printable(f'{details}. {fix}')}",
                file=sys.stderr,
            )


@contextmanager
def _connected(settings: Settings) -> Iterator[Client]:
    api = ApiSettings.load()
    if api.url and api.token:
        yield RemoteClient(api.url, api.token.get_secret_value(), api.ca_file)
        if not KafkaSettings.load().brokers and not live_owner(settings):
            _mention_backlog(settings, "can't reach that API's store. Set SIDECAR_KAFKA_BROKERS")
    elif not ClickHouseSettings.load().url:
        yield from _connect_embedded(settings)
    elif server := live_owner(settings):
        yield server
    else:
        with open_service(settings) as service:
            yield LocalClient(service)


def _mention_backlog(settings: Settings, predicament: str) -> None:
    if settings.spool_dir.is_dir():
        with closing(Spool(settings.spool_dir)) as spool:
            if count := spool.backlog():
                print(f"{count:,} records in {settings.spool_dir} {predicament}.", file=sys.stderr)


def _connect_embedded(settings: Settings) -> Iterator[Client]:
    """Go through the API of the store's owner, or become the owner where there is none."""
    lock = ownership_lock(settings)
    complain_at: float | None = time.monotonic() + _PATIENCE_SECONDS
    while not lock.is_locked:
        with suppress(Timeout):
            lock.acquire(blocking=False)
            break
        if owner := live_owner(settings):
            yield owner
            return
        if complain_at and time.monotonic() > complain_at:
            print("Waiting for another sidecar command to finish...", file=sys.stderr)
            complain_at = None
        time.sleep(0.05)
    try:
        withdraw(settings)
        with open_service(settings) as service:
            with suppress(DamagedStoreError):  # The command may be the `rebuild` that mends it.
                sweep(service)
            if service.spool.is_bound_for_kafka and not service.spool.kafka.brokers:
                _mention_backlog(
                    settings, "wait for Kafka. Set SIDECAR_KAFKA_BROKERS, or store them with `up`"
                )
            yield LocalClient(service)
    finally:
        lock.release()
