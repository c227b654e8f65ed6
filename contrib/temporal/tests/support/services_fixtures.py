"""Fixtures for tests of clients and workers. A test has its own queue, named in the environment."""

import asyncio
import secrets

import pytest
from temporal_server import Workers, running_temporal

from harness_core import Harness
from harness_plugin_temporal import Client


@pytest.fixture(scope="module")
def temporal():
    with running_temporal() as address:
        yield address


@pytest.fixture
def workers(temporal, clean_environment, workspace, monkeypatch):
    monkeypatch.setenv("HARNESS_TEMPORAL__ADDRESS", temporal)
    monkeypatch.setenv("HARNESS_TEMPORAL__QUEUE", secrets.token_hex(4))
    monkeypatch.setenv("HARNESS_TEMPORAL__POLL_SECONDS", "0.05")
    with Workers(workspace) as workers:
        yield workers


def new_client(workspace, **arguments):
    return Client(Harness(workspace=workspace, only=["postgres", "temporal"], **arguments))


async def until(condition):
    async with asyncio.timeout(90):
        while not condition():
            await asyncio.sleep(0.02)
