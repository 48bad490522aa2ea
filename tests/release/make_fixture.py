"""Writes today's stored data, all simulated: `python -m tests.release.make_fixture VERSION`.

Run it for a release that changes a stored format. Once that is out, add it to RELEASED.
"""

import gzip
import json
import os
import re
import shutil
import sys
from contextlib import closing
from pathlib import Path

from governance.features.audit.operations import verify_chain
from governance.features.lifecycle.archive import write_records
from governance.features.lifecycle.operations import ExportRequest, export_records
from governance.interfaces.client import connect
from sidecar.delivery.spool import Spool
from sidecar.settings import Settings
from tests.otlp.rig import Rig
from tests.otlp.spans import Run, blocked_messages
from tests.release.answers import lasting_answers
from tests.release.dumps import dump_sqlite, dump_store
from tests.release.fixture_author import Author
from tests.release.surface import scratch_folder

RELEASED = ("0.1.0",)
KEYS = {"hash.key": "simulated-hash-key", "audit.key": "simulated-audit-key"}
# The longest that is allowed, so that the rows outlive any run of the tests.
RETENTION = {"SIDECAR_RETENTION_EVENTS_DAYS": "20000", "SIDECAR_RETENTION_CONTENT_DAYS": "20000"}


def export(client, folder):
    """Both of an export's formats. The lines are zipped, as they repeat the store's."""
    folder.mkdir()
    for name in ("decisions.jsonl", "events.jsonl", "content.parquet"):
        path = folder / name
        write_records(path, client.every_row(export_records, ExportRequest(stream=path.stem)))
        if path.suffix == ".jsonl":
            (folder / f"{name}.gz").write_bytes(gzip.compress(path.read_bytes(), mtime=0))
            path.unlink()


def stage_spans(settings, file):
    rig = Rig(settings.data_dir)
    rig.stage(*Run().calls(blocked_messages()))
    dump_sqlite(settings.spool_dir / "otlp.db", file)


def write(out):
    settings = Settings(data_dir=Path("data").resolve())
    for folder in (settings.private_dir, out / "private"):
        folder.mkdir(parents=True)
        for name, key in KEYS.items():
            (folder / name).write_text(key)
    with connect(settings) as client:
        author = Author(client.service)
        author.write_tasks()
        author.write_retraction()
        author.write_review()
        author.write_incidents()
        author.write_guard()
        author.write_administration()
        author.write_experiment()
        author.write_conversation()
        author.write_regrouping()
        author.write_future_erasure()
        author.triage()
        answers = lasting_answers(author.do, client.service.store)
        (out / "answers.json").write_text(json.dumps(answers, indent=1) + "\n")
        (out / "checkpoint.txt").write_text(author.do(verify_chain).checkpoint + "\n")
        export(client, out / "export")
        author.record("waiting")
    with closing(Spool(settings.spool_dir)) as spool:
        spool.count({"unassessed_queue_full": 3})
    dump_store(settings.private_dir / "store", out / "store")
    dump_sqlite(settings.spool_dir / "spool.db", out / "spool.sql")
    stage_spans(settings, out / "otlp.sql")
    shutil.copy("simulated.jsonl", out)
    derived = shutil.ignore_patterns(".*", "report.html", "scores.csv")
    shutil.copytree("run", out / "experiment" / "run", ignore=derived)
    for name in ("spec.yaml", "model.py", "questions.jsonl"):
        shutil.copy(name, out / "experiment")


if __name__ == "__main__":
    version = " ".join(sys.argv[1:])
    if version in RELEASED or not re.fullmatch(r"\d+\.\d+\.\d+", version):
        sys.exit(
            "Give the coming release's version, such as 1.2.0. A released one is never remade."
        )
    target = Path(__file__).resolve().parent / "stored" / version
    with scratch_folder() as scratch:
        os.environ.update(RETENTION, SIDECAR_READER_ENCODER="off")
        write(scratch / "fixture")
        shutil.rmtree(target, ignore_errors=True)
        shutil.copytree("fixture", target)
