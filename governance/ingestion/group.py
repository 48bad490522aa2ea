"""Which consumer group fills this process's store."""

from governance.core.store.settings import ClickHouseSettings
from sidecar.delivery.kafka.settings import KafkaSettings
from sidecar.events import stable_id
from sidecar.keys import stored_secret
from sidecar.settings import Settings

_ID_FILE = "store.id"


def consumer_settings(settings: Settings, *, create: bool = True) -> KafkaSettings:
    """An embedded store has its own group, so that it takes no records from the shared store.

    Without `create`, a folder that has never consumed gets the shared store's group.
    """
    kafka = KafkaSettings.load()
    if ClickHouseSettings.load().url or not (create or (settings.private_dir / _ID_FILE).exists()):
        return kafka
    return kafka.for_store(stable_id(stored_secret(settings, _ID_FILE)))
