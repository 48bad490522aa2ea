"""The API client against a server that misbehaves."""

import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from governance.core.operation import Request
from governance.core.store import StoreError
from governance.features.tasks.operations import show_status
from governance.interfaces.client import RemoteClient


def test_an_answer_that_is_cut_short_is_an_outage():
    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor() as pool:
        client = RemoteClient(f"http://127.0.0.1:{server.getsockname()[1]}", "token")
        call = pool.submit(client.call, show_status, Request())
        with server.accept()[0] as connection:
            connection.recv(65536)
            connection.sendall(b'HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\n{"tasks":')
        with pytest.raises(StoreError, match="IncompleteRead"):
            call.result()
