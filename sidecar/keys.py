"""Secrets that the product makes for itself."""

import logging
import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from sidecar.delivery.kafka.settings import KafkaSettings
from sidecar.errors import InputError, disk_cause, disk_remedy
from sidecar.settings import Settings

_LOST_WITH = {
    "hash.key": ", with which `forget` won't find the subjects stored so far",
    "audit.key": ", with which `audit verify` fails on the decisions stored so far",
}


def private_folder(path: Path) -> Path:
    """Make a folder that only our own user can open."""
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise unusable_folder(path, error) from None
    return path


def unusable_folder(path: Path, error: Exception) -> InputError:
    cause = disk_cause(error)
    fix = disk_remedy(cause) or "Choose another folder with SIDECAR_DATA_DIR."
    return InputError(f"{cause}. {fix}", path)


def stored_secret(settings: Settings, name: str) -> str:
    """Read a secret from the private folder, making it on first use."""
    path = private_folder(settings.private_dir) / name
    try:
        if not path.exists():
            with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft:
                draft.write(secrets.token_urlsafe(32))
                draft.flush()
                os.fsync(draft.fileno())
                # Linking fails where another process won the race, and never shows half a key.
                with suppress(FileExistsError):
                    os.link(draft.name, path)
        secret = path.read_text(errors="replace").strip()
    except OSError as error:
        raise unusable_folder(path.parent, error) from None
    if not secret or "\0" in secret or "\ufffd" in secret:
        loss = _LOST_WITH.get(name, "")
        fix = f"Copy it from a backup, or delete it to have a new one made{loss}."
        raise InputError(f"is empty or damaged. {fix}", path)
    return secret


def hash_key(settings: Settings) -> bytes:
    """The key behind placeholders and subjects."""
    if settings.hash_key:
        key = settings.hash_key.get_secret_value().encode()
        if len(key) < 16:
            logging.getLogger(__name__).warning(
                "SIDECAR_HASH_KEY is short enough to guess, and with it the placeholders."
                " Make one with `openssl rand -hex 32`."
            )
        return key
    if KafkaSettings.load().brokers:
        raise InputError(
            "with Kafka, every sidecar needs the same SIDECAR_HASH_KEY. Make one with"
            f" `openssl rand -hex 32`, or keep the one in {settings.private_dir / 'hash.key'}"
            " if this installation has one."
        )
    return stored_secret(settings, "hash.key").encode()
