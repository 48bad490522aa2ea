"""Keeps the demo away from the user's own data, brokers and pagers."""

import os
import tempfile
from pathlib import Path

from sidecar.errors import InputError
from sidecar.settings import Settings
from sidecar.signals import ReaderSettings


def demo_settings(folder: Path | None) -> Settings:
    """Replace this process's settings, which its workers inherit, with the demo's own."""
    if folder and folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError("the demo needs a new or empty folder", folder)
    encoder = ReaderSettings.load().encoder
    for name in list(os.environ):
        if name.upper().startswith(("SIDECAR_", "OTEL_")):
            del os.environ[name]
    os.environ["SIDECAR_CONFIG"] = os.devnull
    os.environ["SIDECAR_DATA_DIR"] = str(folder or tempfile.mkdtemp(prefix="sidecar-demo-"))
    os.environ["SIDECAR_KEEP_SHARE"] = "1"
    os.environ["SIDECAR_READER_ENCODER"] = encoder
    return Settings.load()
