"""The agent's port in a process of its own, without the store, whose memory would hide its own."""

import sys

from sidecar.capture.otlp.settings import OtlpSettings
from sidecar.capture.port import agent_port
from sidecar.capture.proxy.settings import ProxySettings
from sidecar.process.serving import run, stop_signal
from sidecar.settings import Settings


async def serve(data_dir, upstream):
    stop, proxy = stop_signal(), ProxySettings(port=0, upstream=upstream)
    async with agent_port(Settings(data_dir=data_dir), proxy, OtlpSettings(preload=False)) as url:
        print(url, flush=True)
        await stop.wait()


if __name__ == "__main__":
    run(serve(*sys.argv[1:]))
