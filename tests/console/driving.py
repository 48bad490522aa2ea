"""Drives the console by keystrokes."""

import asyncio
import time
from contextlib import asynccontextmanager

from textual import events

from governance.interfaces.console.app import ConsoleApp


class Driver:
    def __init__(self, app):
        self.app = app

    @property
    def text(self):
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    @property
    def case(self):
        return self.app.view.on_screen and self.app.view.on_screen.case

    async def until(self, condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline, self.text
            await asyncio.sleep(0.005)

    async def see(self, words):
        deadline = time.monotonic() + 60
        while words not in self.text:
            assert time.monotonic() < deadline, f"no {words!r} in:\n{self.text}"
            await asyncio.sleep(0.03)

    async def press(self, *keys, then=None):
        """Unlike the pilot's, this doesn't wait for the process to fall idle."""
        for key in keys:
            self.app.post_message(events.Key(key, key if len(key) == 1 else None))
        if then:
            await self.see(then)

    async def fill(self, **values):
        """Type into the open form's fields, named by their place: f0, f1 and so on."""
        await self.until(lambda: self.app.screen.query("Input:focus"))
        for name, value in values.items():
            self.app.screen.query("Input")[int(name[1:])].value = value
        await self.press("enter")

    async def search(self, words):
        await self.press("slash", then="Search by")
        await self.fill(f0=words)
        await self.see(f"/{words[:20]}")
        await self.until(lambda: self.case)

    async def saved(self):
        await self.until(lambda: not self.app.unsaved)


@asynccontextmanager
async def driving(connection, size=(100, 40), **options):
    app = ConsoleApp(connection, **options)
    async with app.run_test(size=size, notifications=True):
        driver = Driver(app)
        await driver.see("Open: ")
        yield driver
