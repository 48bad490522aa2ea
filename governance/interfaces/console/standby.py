"""Serves the embedded store while a console is open and no `up` or `serve` wants it."""

import asyncio
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from filelock import Timeout

from governance.core.api_settings import ApiSettings
from governance.core.store.embedded import server_lock
from governance.interfaces.client import live_owner
from sidecar.settings import Settings

_POLL_SECONDS = 0.2


class Standby:
    """The store has one owner, so the console answers other commands while it has it open."""

    def __init__(self, settings: Settings) -> None:
        self.is_serving = False
        self.problem: Exception | None = None
        """Why the last try to open the store failed."""
        self._settings = settings
        self._stop = asyncio.Event()
        self._has_seen_server = False

    @contextmanager
    def running(self) -> Iterator["Standby"]:
        loop = asyncio.new_event_loop()
        thread = threading.Thread(target=loop.run_until_complete, args=[self._run()], daemon=True)
        thread.start()
        try:
            yield self
        finally:
            loop.call_soon_threadsafe(self._stop.set)
            thread.join()
            loop.close()

    async def _run(self) -> None:
        while not self._stop.is_set():
            if self._is_wanted() or live_owner(self._settings):
                self._has_seen_server, self.problem = True, None
            else:
                try:
                    await self._serve()
                except Exception as error:
                    # Whoever waits for the store raises it, unless another console got there first.
                    self.problem = None if live_owner(self._settings) else error
            await asyncio.sleep(_POLL_SECONDS)

    async def _serve(self) -> None:
        from governance.features.lifecycle.jobs import RETENTION
        from governance.interfaces.serve import serving
        from governance.interfaces.settings import check_serve_settings

        check_serve_settings()
        async with serving(
            self._settings,
            ApiSettings.load().model_copy(update={"host": "127.0.0.1", "port": 0}),
            self._stop,
            consumes=False,
            ships=False,
            is_standby=True,
            # That server's settings may keep data for longer than this console's.
            without=[RETENTION] if self._has_seen_server else [],
        ):
            self.is_serving, self.problem = True, None
            while not (self._stop.is_set() or self._is_wanted()):
                await asyncio.sleep(_POLL_SECONDS)
            self.is_serving = False

    def _is_wanted(self) -> bool:
        try:
            with server_lock(self._settings).acquire(blocking=False):
                return False
        except Timeout:
            return True
