"""Starts the server under test, and clients of it."""

import os
import subprocess

import pytest

from provider import connect


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    ip = f"127.0.1.{os.getpid() % 250 + 1}"
    command = [os.environ["ROLLCALL_BINARY"], "serve", "--bind", ip, "--port", "18848"]
    home = tmp_path_factory.mktemp("server")
    with subprocess.Popen(command, cwd=home, stderr=subprocess.PIPE, text=True) as process:
        assert any("listening" in line for line in process.stderr)
        yield f"{ip}:18848"
        process.kill()


@pytest.fixture
async def provider(server, tmp_path):
    client = await connect(server, tmp_path / "provider")
    yield client
    await client.shutdown()


@pytest.fixture
async def consumer(server, tmp_path):
    client = await connect(server, tmp_path / "consumer")
    yield client
    await client.shutdown()
