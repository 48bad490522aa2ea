"""The review console."""

from sidecar.settings import Settings


def run_console(settings: Settings, *, blind: bool = False, light: bool = False) -> None:
    """Run until the reviewer quits. The caller must not have the embedded store open."""
    from governance.interfaces.console.app import ConsoleApp
    from governance.interfaces.console.connection import open_connection

    with open_connection(settings) as connection:
        ConsoleApp(connection, blind=blind, light=light).run()
