"""Where the encoder comes from, and what happens without it."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from sidecar.signals import ReaderSettings
from sidecar.signals.text import loading
from sidecar.signals.text.encoder_files import FILES, REVISION, TOKENIZER_FILE, WEIGHTS_FILE
from sidecar.signals.text.labels import Label
from sidecar.signals.text.loading import EncoderLoader, built_in_reader
from sidecar.signals.text.reader import Reader
from tests.signals.build import ENCODER_FOLDER, best_reader, needs_encoder, read, say, user
from tests.support.processes import sidecar_process, wait_for

LOGS = Path(__file__).parents[2] / "examples" / "logs"


@pytest.fixture
def closed_hub(tmp_path):
    """A hub that refuses every request, and the variables that point a command at it."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(403)

        def do_HEAD(self):
            self.do_GET()

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        variables = {
            "SIDECAR_READER_ENCODER": "hub",
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            **dict.fromkeys(("HOME", "HF_HOME", "XDG_CACHE_HOME"), str(tmp_path / "home")),
        }
        yield asked, variables
        server.shutdown()


def test_with_no_hub_the_built_in_reader_takes_over_and_says_so_once(closed_hub):
    asked, variables = closed_hub
    done = sidecar_process("analyze", LOGS, "--json", **variables)
    assert done.stderr.count("The built-in reader") == 1
    assert "SIDECAR_READER_ENCODER" in done.stderr
    assert any(REVISION in path for path in asked)
    built_in = read(user("Hi."), say("Hello."), reader=built_in_reader()).signal_versions
    assert all(json.loads(row)["signal_versions"] == built_in for row in done.stdout.splitlines())


def test_doctor_names_the_built_in_reader_and_downloads_nothing(closed_hub):
    asked, variables = closed_hub
    rows = map(json.loads, sidecar_process("doctor", "--json", **variables).stdout.splitlines())
    (row,) = [row for row in rows if row["check"] == "reader"]
    assert (row["status"], asked) == ("warning", [])
    assert "built-in reader" in row["detail"]


def test_a_folder_without_the_files_is_refused(tmp_path):
    done = sidecar_process("analyze", LOGS, expect=2, SIDECAR_READER_ENCODER=str(tmp_path))
    assert "SIDECAR_READER_ENCODER" in done.stderr
    assert TOKENIZER_FILE in done.stderr


def test_damaged_files_leave_the_built_in_reader(tmp_path, caplog):
    for name in FILES:
        (tmp_path / name).write_text("not a model")
    loader = EncoderLoader(ReaderSettings(encoder=str(tmp_path)))
    assert not any(loader.reader(fetch=True).has_encoder for _ in range(3))
    assert [str(tmp_path) in message for message in caplog.messages] == [True]


@needs_encoder
def test_another_models_weights_are_refused(tmp_path):
    (tmp_path / TOKENIZER_FILE).symlink_to(ENCODER_FOLDER / TOKENIZER_FILE)
    header = json.dumps({"embeddings.x": {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]}})
    (tmp_path / WEIGHTS_FILE).write_bytes(
        len(header).to_bytes(8, "little") + header.encode() + bytes(4)
    )
    with pytest.raises(ValueError, match="another model"):
        Reader(tmp_path)


@needs_encoder
def test_a_live_process_reads_on_while_the_encoder_downloads(tmp_path, monkeypatch):
    may_finish = threading.Event()

    def slow_download(folder):
        may_finish.wait(60)
        for name in FILES:
            (folder / name).symlink_to(ENCODER_FOLDER / name)

    monkeypatch.setattr(loading, "download", slow_download)
    monkeypatch.setattr(ReaderSettings, "folder", tmp_path)
    loader = EncoderLoader(ReaderSettings())
    assert not loader.reader(fetch=True).has_encoder
    may_finish.set()
    wait_for(lambda: loader.reader(fetch=True).has_encoder)


@needs_encoder
def test_the_two_readers_share_no_signal_version():
    readers = (built_in_reader(), best_reader())
    first, second = (read(user("Hi."), say("Hello."), reader=r).signal_versions for r in readers)
    assert first.keys() == second.keys()
    assert not first.items() & second.items()


@needs_encoder
def test_the_encoder_is_spent_only_on_doubt():
    sure, novel = "Is there anything else I can help you with?", "Na tym mój zapał się skończył."
    quick, careful = (
        r.read([sure, novel], [Label.STOP]) for r in (built_in_reader(), best_reader())
    )
    assert quick[0] == careful[0]
    assert quick[1] != careful[1]


@needs_encoder
def test_a_text_reads_the_same_alone_and_among_others():
    texts = ["Die Rechnung ist unterwegs.", "予約は取れませんでした。", "Lone \ud83d half"]
    together = Reader(ENCODER_FOLDER).read(texts, [Label.STOP], doubt=0)
    for text, scores in zip(texts, together, strict=True):
        (alone,) = best_reader().read([text], [Label.STOP], doubt=0)
        assert alone.probabilities == pytest.approx(scores.probabilities, abs=1e-3)
