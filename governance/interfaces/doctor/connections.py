"""Checks each connection in turn, and says what to fix."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, suppress

from governance.core.api_settings import ApiSettings
from governance.core.decisions.writer import WRONG_KEY_MESSAGE, first_fork, is_signed_with
from governance.core.errors import ForbiddenError, NotFoundError
from governance.core.operation import Request
from governance.core.service import Service
from governance.core.store import Store, StoreError
from governance.core.store.lease import lease_holder
from governance.core.store.remote import database_name, remote_store, table_engine
from governance.core.store.settings import ClickHouseSettings
from governance.features.lifecycle.damage import Damage, DamageRequest, find_damage, list_damage
from governance.features.tasks.operations import Status, show_status
from governance.features.tasks.warnings import find_warnings
from governance.features.tokens.operations import who_am_i
from governance.ingestion.group import consumer_settings
from governance.interfaces.client import connect
from governance.interfaces.doctor.checks import Check, failed, passed, remedy, warned
from governance.interfaces.doctor.disk import check_folder, check_spool
from governance.interfaces.doctor.upstreams import check_upstreams
from governance.interfaces.rendering.warnings import dated_summary
from governance.interfaces.settings import SECTIONS
from sidecar.capture.warnings import CaptureWarning
from sidecar.delivery.spool import Spool
from sidecar.errors import InputError, describe_disk_fault
from sidecar.recording import Recorder
from sidecar.settings import Settings
from sidecar.signals import ReaderSettings
from sidecar.signals.text.loading import REMEDY, EncoderLoader

_CLICKHOUSE_REMEDIES = {
    "certificate": "Name the server's CA in SIDECAR_CLICKHOUSE_CA_FILE, and use a host name that"
    " its certificate lists.",
    "authentication|password": "Check SIDECAR_CLICKHOUSE_USER and SIDECAR_CLICKHOUSE_PASSWORD.",
    "privileges|readonly": "Grant the user ALL on the database.",
    "zookeeper|keeper": "Replicated tables need ClickHouse Keeper, and the macro {replica}.",
    "wrong_version|record layer": "That port doesn't speak TLS: begin the URL with http://.",
    "": "Check that ClickHouse runs, and that SIDECAR_CLICKHOUSE_URL names its HTTP port"
    " (8123, or 8443 with TLS), not the native one.",
}


def run_checks() -> Iterator[Check]:
    """A part whose settings are bad fails by itself, and the others are still checked."""
    settings = Settings.load()
    parts: dict[str, Callable[[Settings], Iterator[Check]]] = {
        "folder": check_folder,
        "settings": _settings,
        "reader": _reader,
        "spool": check_spool,
        "kafka": _kafka,
        "store": _store,
        "upstream": check_upstreams,
    }
    reported = set()
    for section in SECTIONS:
        try:
            section.load()
        except InputError as error:
            yield failed("settings", str(error))
            reported.add(str(error))
    if reported:
        del parts["settings"]
    for name, check in parts.items():
        try:
            yield from check(settings)
        except (InputError, OSError, sqlite3.Error) as error:
            if (said := describe_disk_fault(error, settings.data_dir)) not in reported:
                yield failed(name, said)
            reported.add(said)


def _settings(settings: Settings) -> Iterator[Check]:
    Recorder.load(settings)
    yield passed("settings", f"the hash key is {'given' if settings.hash_key else 'generated'}")


def _reader(settings: Settings) -> Iterator[Check]:
    """It loads the encoder, and downloads nothing."""
    loader = EncoderLoader(ReaderSettings.load(), is_quiet=True)
    folder = loader.settings.folder
    if folder is None:
        yield passed("reader", "the built-in reader, since the encoder is off")
    elif loader.reader(fetch=False).has_encoder:
        yield passed("reader", f"the encoder in {folder}")
    elif loader.problem:
        yield failed("reader", f"{loader.problem}. The built-in reader takes over.", REMEDY)
    else:
        detail = "the encoder isn't downloaded, so the less accurate built-in reader reads replies"
        yield warned("reader", detail, f"`up`, `analyze` and `import` download it. {REMEDY}")


def _kafka(settings: Settings) -> Iterator[Check]:
    if (kafka := consumer_settings(settings, create=False)).brokers:
        from governance.interfaces.doctor.kafka import check_kafka

        yield from check_kafka(kafka)


def _store(settings: Settings) -> Iterator[Check]:
    api, clickhouse = ApiSettings.load(), ClickHouseSettings.load()
    if clickhouse.url:
        with closing(remote_store(clickhouse)) as store:
            try:
                yield from _server(settings, api, clickhouse, store)
            except StoreError as error:
                yield failed("clickhouse", str(error), remedy(str(error), _CLICKHOUSE_REMEDIES))
    if api.url or not clickhouse.url:
        yield from _through_the_client(settings, api)


def _server(
    settings: Settings, api: ApiSettings, clickhouse: ClickHouseSettings, store: Store
) -> Iterator[Check]:
    version, database = store.value("SELECT version()"), database_name(clickhouse)
    yield passed("clickhouse", f"{clickhouse.address} runs {version}, with the database {database}")
    engine = table_engine(store)
    if clickhouse.replicated and not engine.startswith(("Replicated", "Shared")):
        fix = (
            "They were created before replication was set. Export, and import into a new database."
        )
        yield failed("replication", "the tables aren't replicated", fix)
    if place := lease_holder(store):
        yield passed("writer", f"the `serve` on {place} writes the decisions")
    else:
        yield warned("writer", "nothing finds drift or opens cases", "Start `sidecar serve`.")
    if fork := first_fork(store):
        yield failed("audit", f"two writers both wrote decision {fork}", "Run `audit verify`.")
    key = api.audit_key and api.audit_key.get_secret_value().strip()
    if key and not is_signed_with(store, key.encode()):
        yield failed("audit", WRONG_KEY_MESSAGE)
    if not api.url:
        yield from _damage(find_damage(store))
        yield _dead_letters(store.value("SELECT count() FROM dead_letters FINAL"))
        with closing(Spool(settings.spool_dir)) as spool:
            yield from _capture(find_warnings(Service(settings, store, spool)))


def _through_the_client(settings: Settings, api: ApiSettings) -> Iterator[Check]:
    name = "api" if api.url else "store"
    try:
        with connect(settings, names_damage=False) as client:
            damage: list[Damage] = []
            with suppress(NotFoundError):  # A server of 0.1.0.
                damage = client.call(list_damage, DamageRequest(thorough=True)).rows
            if damage:  # Whatever else is asked may fail, or mislead.
                yield from _damage(damage)
                return
            caller, status = client.call(who_am_i, Request()), client.call(show_status, Request())
    except ForbiddenError as error:
        yield failed(name, str(error), "An admin makes a token with `sidecar tokens create`.")
    except StoreError as error:
        fix = "Check that `sidecar serve` runs at SIDECAR_API_URL." if api.url else None
        yield failed(name, str(error), fix)
    else:
        remote = f"{api.url} knows you as {caller.name}, with the {caller.role} role"
        yield passed(name, remote if api.url else _embedded(status))
        yield _dead_letters(status.dead_letters)
        yield from _capture(status.warnings)


def _damage(found: list[Damage]) -> Iterator[Check]:
    return (failed("store", each.detail, each.fix) for each in found)


def _embedded(status: Status) -> str:
    return (
        f"embedded, with {status.tasks:,} tasks; {'a' if status.is_serving else 'no'} server runs"
    )


def _capture(warnings: list[CaptureWarning]) -> Iterator[Check]:
    for warning in warnings:
        yield warned("capture", dated_summary(warning), warning.fix)
    if not warnings:
        yield passed("capture", "no sign of unread traffic in the last 24 hours")


def _dead_letters(count: int) -> Check:
    if not count:
        return passed("dead letters", "none")
    return warned("dead letters", f"{count:,} are stored", "See why with `sidecar dead-letters`.")
