"""A host with no proxy: it appends simulated tasks to its spool, and ships them itself.

Each batch goes into the ledger as offered before the append, and as accepted after it. After
SIGUSR1 it only ships.
"""

import secrets
import signal
import sys
import threading
import time
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from sidecar.delivery.spool import Spool
from sidecar.events import Content, ModelCall, TaskRecord, new_event
from sidecar.times import to_milliseconds

_TICK_SECONDS = 0.1
_CALLS = 4


def task():
    id_, now = secrets.token_hex(12), to_milliseconds(datetime.now(UTC))
    labels = {"task_id": id_, "conversation_id": id_, "agent": "writer", "via": "sdk"}
    ending = "blocked" if id_[0] == "0" else "completed"
    items = [new_event(ModelCall(**labels, step=n), now, id_, n) for n in range(_CALLS)]
    if ending == "blocked":
        body = {"text": secrets.token_hex(2000)}
        items.append(Content(id=id_, kind="note", owner_id=id_, time=now, body=body))
    return [*items, new_event(TaskRecord(**labels, ending=ending, stopped_at=now), now, id_)]


def main(spool_dir, ledger_file, events_per_second):
    stop, pause = threading.Event(), threading.Event()
    signal.signal(signal.SIGUSR1, lambda *_: pause.set())
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    tasks = max(1, round(float(events_per_second) * _TICK_SECONDS / (_CALLS + 1)))
    with closing(Spool(Path(spool_dir))) as spool, Path(ledger_file).open("ab", 0) as ledger:
        spool.start_shipping()
        print("Ready", file=sys.stderr, flush=True)
        began = time.monotonic()
        while not stop.wait(began + _TICK_SECONDS - time.monotonic()):
            began = time.monotonic()
            if pause.is_set():
                continue
            items = [item for _ in range(tasks) for item in task()]
            records = [
                f"{item.id} {getattr(item, 'type', 'content')} {len(item.model_dump_json())}"
                for item in items
            ]
            ledger.write(f"\noffered {','.join(records)} .\n".encode())
            spool.append(items)
            ledger.write(b"accepted .\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
