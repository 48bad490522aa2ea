"""Chooses this process's reader: the encoder where it can be had, or else the built-in one."""

import logging
import os
import threading
import time
from functools import cache
from pathlib import Path

from sidecar.signals.text.encoder_files import (
    HUB,
    MEGABYTES,
    MODEL,
    ReaderSettings,
    download,
    missing_files,
)
from sidecar.signals.text.reader import Reader

RETRY_SECONDS = 900
"""How long a running process waits after a failed download."""

REMEDY = (
    f"With no way to the model hub, set SIDECAR_READER_ENCODER to a folder that holds {MODEL}, "
    'or to "off" to choose the built-in reader.'
)

_log = logging.getLogger(__name__)


@cache
def built_in_reader() -> Reader:
    return Reader()


class EncoderLoader:
    def __init__(self, settings: ReaderSettings, *, is_quiet: bool = False) -> None:
        self._is_quiet = is_quiet
        self.settings = settings
        self.problem: str | None = None
        """Why the encoder couldn't be downloaded or loaded."""
        self._reader: Reader | None = None
        self._download: threading.Thread | None = None
        self._retry_at = 0.0
        self._lock = threading.Lock()

    def reader(self, *, fetch: bool) -> Reader:
        """Never waits for the network. With `fetch`, a download starts in the background."""
        if self._reader:
            return self._reader
        with self._lock:
            if self._reader is None:
                self._reader = self._load(fetch=fetch)
        return self._reader or built_in_reader()

    def wait_for_download(self) -> None:
        folder = self.settings.folder
        if folder and self.settings.encoder == HUB and missing_files(folder):
            self._fetch(folder)

    def _load(self, *, fetch: bool) -> Reader | None:
        folder = self.settings.folder
        if folder is None:
            return built_in_reader()
        if not missing_files(folder):
            try:
                return Reader(folder)
            except (ImportError, OSError, ValueError, KeyError, RuntimeError) as error:
                self._report(f"The encoder in {folder} can't be loaded ({error}). Fetch it again")
                return built_in_reader()
        is_busy = self._download is not None and self._download.is_alive()
        if fetch and not is_busy and time.monotonic() >= self._retry_at:
            self._download = threading.Thread(target=self._fetch, args=[folder], daemon=True)
            self._download.start()
        return None

    def _fetch(self, folder: Path) -> None:
        if self.problem is None:
            _log.warning("Downloading the encoder that reads replies (%d MB, once).", MEGABYTES)
        try:
            download(folder)
        except Exception as error:  # The hub's client raises many unrelated kinds.
            self._retry_at = time.monotonic() + RETRY_SECONDS
            cause = str(error) if isinstance(error, ImportError) else type(error).__name__
            self._report(f"The encoder couldn't be downloaded: {cause}")

    def _report(self, problem: str) -> None:
        if self.problem is None and not self._is_quiet:
            _log.warning(
                "%s. The built-in reader, which is less accurate, reads replies. %s",
                problem,
                REMEDY,
            )
        self.problem = problem


@cache
def loader() -> EncoderLoader:
    return EncoderLoader(ReaderSettings.load())


if hasattr(os, "register_at_fork"):
    # Another thread may have held a lock of the loader or its reader at the fork.
    os.register_at_fork(after_in_child=loader.cache_clear)


def current_reader(*, fetch: bool = True) -> Reader:
    return loader().reader(fetch=fetch)


def fetch_encoder() -> None:
    """For a command that assesses a batch, all of which should get the same reader."""
    loader().wait_for_download()
