"""What was sent, written down apart from the product, and the store's account against it."""

import sqlite3
from collections import Counter
from contextlib import closing, suppress
from sys import intern

from sidecar.delivery.spool import Spool

# Only the transaction that appends can tell whether a killed worker's records reached the spool.
_WITNESS = """
CREATE TABLE witnessed (id TEXT, kind TEXT, size INTEGER);
CREATE TRIGGER witness AFTER INSERT ON records BEGIN
    INSERT INTO witnessed VALUES (
        json_extract(CAST(new.payload AS TEXT), '$.id'),
        coalesce(json_extract(CAST(new.payload AS TEXT), '$.type'), 'content'),
        length(new.payload));
END;
"""
_STORED = """
SELECT id, type AS kind, length(raw) AS size FROM events FINAL
UNION ALL SELECT id, 'content', length(raw) FROM content FINAL
UNION ALL SELECT id, 'content', length(raw) FROM held_content FINAL
"""


class Ledger:
    """Records are `(id, kind, size)`."""

    def __init__(self, writer_file):
        self.writer_file = writer_file
        self.offered, self.accepted = set(), set()
        self.task_names = set()
        self.events = 0
        self._last_offer = set()
        self._spools = {}
        self._read_to = 0
        writer_file.touch()

    def watch(self, spool_dir):
        with closing(Spool(spool_dir)) as spool:
            db = sqlite3.connect(spool.path, timeout=30)
        db.executescript(_WITNESS)
        self._spools[db] = set()
        return self._spools[db]

    def collect(self):
        for db, records in self._spools.items():
            with suppress(sqlite3.OperationalError), db:
                taken = db.execute("DELETE FROM witnessed RETURNING *").fetchall()
                records.update(taken)
                self._accept(taken)
        with self.writer_file.open("rb") as file:
            file.seek(self._read_to)
            text = file.read()
        whole_lines = text[: text.rfind(b"\n") + 1]
        self._read_to += len(whole_lines)
        for line in whole_lines.decode().splitlines():
            if line == "accepted .":
                self.offered -= self._last_offer
                self._accept(self._last_offer)
            elif line.endswith(" ."):  # A kill can cut a line short.
                listed = map(str.split, line.removeprefix("offered ").removesuffix(" .").split(","))
                self._last_offer = {(id_, intern(kind), int(size)) for id_, kind, size in listed}
                self.offered |= self._last_offer

    def _accept(self, records):
        new = set(records) - self.accepted
        self.accepted |= new
        self.events += sum(kind != "content" for _, kind, _ in new)

    def close(self):
        for db in self._spools:
            db.close()

    def audit(self, store, may_drop_content):
        """Count the faults. `may_drop_content` are the records of the spool that ran full."""
        stored = Counter(tuple(row.values()) for row in store.rows(_STORED))
        missing = self.accepted - stored.keys()
        given_up = {record for record in missing & may_drop_content if record[1] == "content"}
        kinds = Counter(kind for _, kind, _ in stored)
        derived = {"task_stop": "tasks", "model_call": "calls"}
        surplus = [store.value(f"SELECT count() FROM {v}") - kinds[k] for k, v in derived.items()]
        relayed = store.rows("SELECT category FROM tasks WHERE via = 'proxy'")
        stops = Counter(row["category"] for row in relayed)
        return {
            "lost": len(missing - given_up) + sum(-n for n in surplus if n < 0),
            "counted_twice": stored.total()
            - len({id_ for id_, _, _ in stored})
            + sum(n for n in surplus if n > 0)
            + stops.total()
            - len(stops),
            "invented": len(stored.keys() - self.accepted - self.offered)
            + len(stops.keys() - self.task_names),
            "dead_letters": store.value("SELECT count() FROM dead_letters"),
            "content_given_up": len(given_up),
        }
