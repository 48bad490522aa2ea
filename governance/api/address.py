"""How commands find the process that owns the embedded store."""

from collections.abc import Iterator
from contextlib import contextmanager

from sidecar.keys import stored_secret
from sidecar.settings import Settings


def local_token(settings: Settings) -> str:
    """The admin's token, for whoever can read the private folder."""
    return stored_secret(settings, "api.token")


def announced_url(settings: Settings) -> str | None:
    try:
        return (settings.private_dir / "api.url").read_text() or None
    except FileNotFoundError:
        return None


def withdraw(settings: Settings) -> None:
    (settings.private_dir / "api.url").unlink(missing_ok=True)


@contextmanager
def announce(settings: Settings, url: str) -> Iterator[None]:
    draft = settings.private_dir / "api.url.new"
    draft.write_text(url)
    draft.replace(settings.private_dir / "api.url")
    try:
        yield
    finally:
        withdraw(settings)
