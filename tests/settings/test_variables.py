import pytest

from sidecar.capture.proxy.settings import ProxySettings
from sidecar.errors import InputError


def test_a_variable_may_hold_a_table_and_be_in_any_case_and_an_empty_one_is_unset(monkeypatch):
    monkeypatch.setenv("sidecar_proxy_upstreams", '{"local": "http://127.0.0.1:1"}')
    monkeypatch.setenv("SIDECAR_PROXY_PORT", "")
    settings = ProxySettings.load()
    assert (settings.upstreams, settings.port) == ({"local": "http://127.0.0.1:1"}, 4318)


@pytest.mark.parametrize("text", ["local=http://127.0.0.1:1", "[1]"])
def test_a_variable_that_holds_no_table_is_named(monkeypatch, text):
    monkeypatch.setenv("SIDECAR_PROXY_UPSTREAMS", text)
    with pytest.raises(InputError, match="SIDECAR_PROXY_UPSTREAMS"):
        ProxySettings.load()
