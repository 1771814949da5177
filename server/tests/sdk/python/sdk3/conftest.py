"""Clients of the server under test."""

import pytest

from provider import connect


@pytest.fixture
async def provider(tmp_path):
    client = await connect(tmp_path / "provider")
    yield client
    await client.shutdown()


@pytest.fixture
async def consumer(tmp_path):
    client = await connect(tmp_path / "consumer")
    yield client
    await client.shutdown()


@pytest.fixture
async def stranger(tmp_path):
    client = await connect(tmp_path / "stranger", username=None, password=None)
    yield client
    await client.shutdown()
