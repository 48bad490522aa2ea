"""`doctor`'s checks of the data folder: its room, its keys and its SQLite files."""

import os
import shutil
from collections.abc import Iterator
from contextlib import closing

from governance.interfaces.doctor.checks import Check, failed, passed, warned
from sidecar.capture.otlp.settings import STAGING_FILE
from sidecar.delivery.disk import RESERVE_BYTES
from sidecar.delivery.spool import Spool
from sidecar.errors import NO_ROOM, NOT_WRITABLE
from sidecar.keys import stored_secret
from sidecar.settings import Settings

_SECRETS = ("hash.key", "audit.key", "api.token", "writer.id")
_REPAIRED = "was damaged, and has been repaired with all that could be read"
_CHECK_THE_DISK = "Whatever waited on the damaged pages is lost. Check the disk."


def check_folder(settings: Settings) -> Iterator[Check]:
    folders = [settings.spool_dir, settings.private_dir]
    nearest = [next(each for each in (f, *f.absolute().parents) if each.exists()) for f in folders]
    free, fullest = min((shutil.disk_usage(folder).free, folder) for folder in nearest)
    if locked := next((each for each in nearest if not os.access(each, os.W_OK)), None):
        yield failed("folder", f"{locked} can't be written", NOT_WRITABLE)
    elif free <= RESERVE_BYTES:
        detail = f"the disk of {fullest} is full: {free >> 20} MiB are free"
        yield failed("folder", f"{detail}, and the spool leaves {RESERVE_BYTES >> 20}", NO_ROOM)
    else:
        yield passed(
            "folder", f"{settings.data_dir} can be written, and has {free >> 20:,} MiB free"
        )
    for name in _SECRETS:
        if (settings.private_dir / name).exists():
            stored_secret(settings, name)


def check_spool(settings: Settings) -> Iterator[Check]:
    with closing(Spool(settings.spool_dir)) as spool:
        spool.repair()
        if spool.was_repaired:
            yield failed("spool", f"{spool.path} {_REPAIRED}", _CHECK_THE_DISK)
        yield _backlog(spool)
        dropped = {n: count for n, count in spool.counters().items() if n.startswith("dropped_")}
        staged = settings.spool_dir / STAGING_FILE
        # Only the sidecar's own user may read it.
        if os.access(staged, os.W_OK):
            from sidecar.capture.otlp.staging import repair_staging

            if repair_staging(staged):
                spool.count({"staging_repairs": 1})
                yield failed("spans", f"{staged} {_REPAIRED}", _CHECK_THE_DISK)
    if lost := sum(dropped.values()):
        yield warned("drops", f"{lost:,} records were dropped", "`sidecar status` gives reasons.")


def _backlog(spool: Spool) -> Check:
    backlog, used, limit = spool.backlog(), spool.used_bytes(), spool.limit_bytes()
    fullness = "has no room left" if used >= limit else f"is {used / limit:.0%} full"
    state = f"{backlog:,} records wait in {spool.path.parent}, which {fullness}"
    if used > 0.8 * limit:
        fix = "Fix the store or Kafka, free disk space, or raise SIDECAR_SPOOL_MAX_BYTES."
        return failed("spool", state, fix)
    if backlog and spool.is_bound_for_kafka and not spool.kafka.brokers:
        fix = "They wait for Kafka: set SIDECAR_KAFKA_BROKERS, or run `sidecar up` without."
        return warned("spool", state, fix)
    return passed("spool", state)
