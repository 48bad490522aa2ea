"""How to reach Kafka. Without brokers, the spool is drained straight into the store."""

import logging
from datetime import timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, FilePath, SecretStr, field_validator, model_validator

from sidecar.settings import Names, Section
from sidecar.times import Duration

Mechanism = Annotated[
    Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"], BeforeValidator(lambda v: str(v).upper())
]

# librdkafka repeats each failure at every attempt. We report it once, from `error_cb`.
CLIENT_LOG = logging.getLogger("librdkafka")
CLIENT_LOG.setLevel(logging.CRITICAL)

_GUARANTEES = ("acks", "request.required.acks", "enable.idempotence", "enable.auto.commit")


class KafkaSettings(Section):
    table = "kafka"

    brokers: Names = ()
    prefix: str = Field("sidecar", pattern=r"^[A-Za-z0-9._-]{1,200}$")
    """Names the topics, `PREFIX.events` and `PREFIX.content`, and the group, `PREFIX.store`."""
    tls: bool = False
    ca_file: FilePath | None = None
    cert_file: FilePath | None = None
    key_file: FilePath | None = None
    user: str | None = None
    password: SecretStr | None = None
    mechanism: Mechanism = "SCRAM-SHA-512"
    options: dict[str, str | int | bool] = Field({}, repr=False)
    """Further librdkafka properties, for every client."""
    flush_seconds: float = Field(10, ge=0)
    """How long a process that is ending waits on a Kafka that takes nothing."""
    max_record_bytes: int = Field(96 << 20, ge=1 << 20, le=800 << 20)
    """Below the 100 MiB at which a broker hangs up by default."""
    # The rest apply when a topic is created.
    partitions: int = Field(6, ge=1)
    replication_factor: int | None = Field(None, ge=1)
    """By default three, or as many as there are brokers."""
    events_retention: Duration = timedelta(days=7)
    content_retention: Duration = timedelta(days=3)
    _store_id: str | None = None

    @field_validator("brokers")
    @classmethod
    def _hosts_and_ports(cls, brokers: tuple[str, ...]) -> tuple[str, ...]:
        for broker in brokers:
            port = broker.rpartition("]")[2].partition(":")[2] or "9092"
            if not (port.isdecimal() and 0 < int(port) < 65536) or set(broker) & set("/@; "):
                raise ValueError("give HOST:PORT with no scheme, and commas between several")
        return brokers

    @field_validator("options", mode="before")
    @classmethod
    def _flatten(cls, options: object) -> object:
        """TOML reads an unquoted `linger.ms` as a table within a table."""
        while isinstance(options, dict) and any(isinstance(v, dict) for v in options.values()):
            flat: dict[str, Any] = {}
            for name, value in options.items():
                inner = value.items() if isinstance(value, dict) else None
                flat |= {name: value} if inner is None else {f"{name}.{k}": v for k, v in inner}
            options = flat
        return options

    @field_validator("options")
    @classmethod
    def _keep_the_guarantees(cls, options: dict[str, Any]) -> dict[str, Any]:
        if fixed := [name for name in _GUARANTEES if name in options]:
            raise ValueError(f"{fixed[0]} can't be changed: records could be lost")
        return options

    @model_validator(mode="after")
    def _in_pairs(self) -> Self:
        if bool(self.user) != bool(self.password):
            raise ValueError("SASL needs both SIDECAR_KAFKA_USER and SIDECAR_KAFKA_PASSWORD")
        if bool(self.cert_file) != bool(self.key_file):
            raise ValueError("give both SIDECAR_KAFKA_CERT_FILE and SIDECAR_KAFKA_KEY_FILE")
        return self

    @property
    def address(self) -> str:
        return ",".join(self.brokers)

    @property
    def group(self) -> str:
        return ".".join(filter(None, [self.prefix, "store", self._store_id]))

    def for_store(self, store_id: str | None) -> Self:
        """With that store's own group. A shared one would give each store a part of the records."""
        copy = self.model_copy()
        copy._store_id = store_id
        return copy

    @property
    def events_topic(self) -> str:
        return f"{self.prefix}.events"

    @property
    def content_topic(self) -> str:
        return f"{self.prefix}.content"

    def client_config(self) -> dict[str, Any]:
        """The librdkafka properties that every client of ours shares."""
        is_encrypted = bool(self.tls or self.ca_file or self.cert_file)
        protocol = ("sasl_" if self.user else "") + ("ssl" if is_encrypted else "plaintext")
        config = {
            "bootstrap.servers": self.address,
            "client.id": "agent-sidecar",
            "security.protocol": protocol,
            "ssl.ca.location": self.ca_file and str(self.ca_file),
            "ssl.certificate.location": self.cert_file and str(self.cert_file),
            "ssl.key.location": self.key_file and str(self.key_file),
            "sasl.mechanism": self.user and self.mechanism,
            "sasl.username": self.user,
            "sasl.password": self.password and self.password.get_secret_value(),
            "reconnect.backoff.max.ms": 2000,
            "socket.keepalive.enable": True,
            "log_level": 2,
        }
        return {name: value for name, value in config.items() if value} | self.options
