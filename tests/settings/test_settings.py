from pathlib import Path

import pytest

from sidecar.capture.proxy.settings import ProxySettings
from sidecar.errors import InputError
from sidecar.settings import Settings
from sidecar.signals import SignalSettings


def test_flags_beat_variables_which_beat_the_file(monkeypatch):
    Path("sidecar.toml").write_bytes(
        b'\xef\xbb\xbfKeep-Share=0.5\r\n[Proxy]\r\nport = 1\r\nhost = "::1"\r\nqueue_bytes = 9\r\n'
    )
    monkeypatch.setenv("SIDECAR_PROXY_PORT", "2")
    monkeypatch.setenv("SIDECAR_PROXY_QUEUE_BYTES", "8")
    monkeypatch.setenv("SIDECAR_CONTEXT_BUCKETS", "4000, 1000")
    proxy = ProxySettings.load(port=3, host=None)
    assert (proxy.port, proxy.queue_bytes, proxy.host) == (3, 8, "::1")
    assert (Settings.load().keep_share, Settings.load().context_buckets) == (0.5, (1000, 4000))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("keep_shar = 1", "sidecar.toml: unknown setting keep_shar. Did you mean keep_share?"),
        ("keep_share = 7", "sidecar.toml: keep_share: Input should be less than or equal to 1"),
        ("\nkeep_share 1", "sidecar.toml: not valid TOML: .* line 2"),
        ("keep_share = 0\nKeep-Share = 1", "Keep-Share is given twice"),
        ("[kafka]\nkeep_content = false", "keep_content stands under .kafka.. Move it above"),
        ("keep_content = False", "line 1.*true and false in lower case"),
        (r'data_dir = "C:\Users"', "line 1.*single quotes"),
        (r'data_dir = "C:\temp"', "data_dir: .*single quotes"),
        ("[signals]\nask_phrases = 'Sorry, which'", "ask_phrases must be a list"),
        pytest.param("keep_share = " + "9" * 5000, "not valid TOML", id="long number"),
    ],
)
def test_a_wrong_file_names_its_fault(text, message):
    Path("sidecar.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        Settings.load()
        SignalSettings.load()


def test_a_misspelt_table_is_found_whichever_section_is_read():
    Path("sidecar.toml").write_text("[proxi]\nport = 1")
    with pytest.raises(InputError, match="Did you mean proxy"):
        ProxySettings.load()


def test_a_pasted_file_reads_like_a_clean_one():
    text = "```toml\rcontext_buckets =\xa08000\r[signals]\rreview_findings = ['False success']\r```"
    Path("sidecar.toml").write_bytes(text.encode("utf-16"))
    assert Settings.load().context_buckets == (8000,)
    assert SignalSettings.load().review_findings == ("false_success",)


def test_a_wrong_variable_is_named_and_its_value_is_not_shown(monkeypatch):
    monkeypatch.setenv("SIDECAR_PROXY_TOKEN", "tooshort")
    with pytest.raises(InputError, match="SIDECAR_PROXY_TOKEN: token: use 16 characters") as raised:
        ProxySettings.load()
    assert "tooshort" not in str(raised.value)
