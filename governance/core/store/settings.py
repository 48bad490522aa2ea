"""Which ClickHouse server holds the data. Without a URL the store is embedded."""

from typing import Annotated
from urllib.parse import urlsplit

from pydantic import Field, FilePath, SecretStr, field_validator

from sidecar.settings import Section

Identifier = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]


class ClickHouseSettings(Section):
    table = "clickhouse"

    url: SecretStr | None = None
    """`http(s)://[USER:PASSWORD@]HOST[:PORT][/DATABASE]`. Its parts win over the fields below."""
    user: str = "default"
    password: SecretStr = SecretStr("")
    database: Identifier = "sidecar"
    ca_file: FilePath | None = None
    cert_file: FilePath | None = None
    key_file: FilePath | None = None
    replicated: bool = False
    cluster: Annotated[str, Field(pattern=r"^[\w.{}-]+$")] | None = None
    """Where a replicated database is created, when it doesn't exist yet."""

    @field_validator("url")
    @classmethod
    def _is_http(cls, url: SecretStr | None) -> SecretStr | None:
        if url is None:
            return None
        try:
            parts = urlsplit(url.get_secret_value().strip())
            is_http = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_http = False
        if not is_http or parts.query or parts.fragment:
            raise ValueError("must be ClickHouse's HTTP address, such as http://clickhouse:8123")
        database = parts.path.strip("/")
        if database and not (database.isascii() and database.isidentifier()):
            raise ValueError("its path must be a database's name, in letters, digits and _")
        return SecretStr(parts.geturl())

    @property
    def address(self) -> str:
        """The URL without its credentials, for messages."""
        parts = urlsplit(self.url.get_secret_value() if self.url else "")
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
