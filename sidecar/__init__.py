"""The part that runs beside the agent: capture, signals, the guard and delivery.

`Sidecar` and `Task` are the Python SDK. See docs/sdk.md.
"""

# Every command and worker imports this package, so it imports nothing, not even `typing`.
TYPE_CHECKING = False

__all__ = ["Sidecar", "Task"]

if TYPE_CHECKING:
    from sidecar.capture.sdk.client import Sidecar, Task
else:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from sidecar.capture.sdk import client

        return getattr(client, name)

    def __dir__():
        return sorted({*globals(), *__all__})
