"""How commands find the process that owns the embedded store."""

import getpass
import os
from collections.abc import Iterator
from contextlib import contextmanager

from governance.core.operation import Access, Caller
from sidecar.keys import stored_secret
from sidecar.settings import Settings


def local_token(settings: Settings) -> str:
    """The admin's token, for whoever can read the private folder."""
    return stored_secret(settings, "api.token")


def local_caller() -> Caller:
    try:
        return Caller(getpass.getuser(), Access.ADMIN)
    except (KeyError, OSError):  # A container's user often has no name.
        return Caller(f"uid-{os.getuid()}", Access.ADMIN)


def announced_url(settings: Settings) -> str | None:
    try:
        url = (settings.private_dir / "api.url").read_text(errors="replace")
    except FileNotFoundError:
        return None
    return url if url.startswith("http://") and url.isprintable() else None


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
