from pathlib import Path

import pytest

from sidecar.capture.proxy.settings import ProxySettings
from sidecar.errors import InputError
from sidecar.settings import Settings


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
    ],
)
def test_a_wrong_file_names_its_fault(text, message):
    Path("sidecar.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        Settings.load()


def test_a_wrong_variable_is_named_and_its_value_is_not_shown(monkeypatch):
    monkeypatch.setenv("SIDECAR_PROXY_TOKEN", "tooshort")
    with pytest.raises(InputError, match="SIDECAR_PROXY_TOKEN: token: use 16 characters") as raised:
        ProxySettings.load()
    assert "tooshort" not in str(raised.value)
