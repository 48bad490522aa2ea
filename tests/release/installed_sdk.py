"""Checks that the SDK works, and comes from the named distribution. `.ci/run` runs it."""

import sys
import tempfile
from importlib.metadata import files
from pathlib import Path

import sidecar

HELLO = [{"role": "user", "content": "Hi."}, {"role": "assistant", "content": "Hello."}]

if __name__ == "__main__":
    distribution = sys.argv[1]
    owned = {Path(file.locate()).resolve() for file in files(distribution)}
    assert Path(sidecar.__file__).resolve() in owned, f"{sidecar.__file__} isn't {distribution}'s"
    with tempfile.TemporaryDirectory() as folder, sidecar.Sidecar(data_dir=folder) as client:
        with client.task() as task:
            task.record(HELLO)
        assert client.flush() and not client.losses, client.losses
        assert list(Path(folder).rglob("spool.db"))
    print(f"The SDK of {distribution} works.")
