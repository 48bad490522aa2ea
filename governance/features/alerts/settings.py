"""Where alerts are sent."""

from urllib.parse import urlsplit

from pydantic import SecretStr, field_validator

from sidecar.settings import Section


class NotifySettings(Section):
    table = "notify"

    webhook_url: SecretStr | None = None
    webhook_token: SecretStr | None = None
    """Sent as `Authorization: Bearer TOKEN`."""
    slack_url: SecretStr | None = None
    alertmanager_url: SecretStr | None = None
    grafana_url: str | None = None
    """For the links to dashboards."""
    include_info: bool = False
    """Also send the incidents that don't page."""

    @field_validator("webhook_url", "slack_url", "alertmanager_url", "grafana_url")
    @classmethod
    def _is_http(cls, url: SecretStr | str | None) -> SecretStr | str | None:
        if url is not None:
            parts = urlsplit(url.get_secret_value() if isinstance(url, SecretStr) else url)
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
                raise ValueError("must be an http:// or https:// address")
        return url
