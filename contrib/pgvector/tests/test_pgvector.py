"""Memory in a real PostgreSQL."""

from pathlib import Path

import pytest
from memory_contract import MemoryContract
from memory_helpers import remember, search, use
from postgres_server import PASSWORD, running_postgres, sql

from harness_core import UsageError

INITDB = Path("/opt/harness-pgvector/bin/initdb")


@pytest.fixture(scope="module")
def cluster():
    if not INITDB.exists():
        pytest.skip("pgvector is missing: run bash .ci/setup/pgvector.sh")
    with running_postgres(INITDB) as cluster:
        yield cluster


class TestPostgres(MemoryContract):
    plugins = ("memory", "pgvector")

    @pytest.fixture
    def store(self, cluster):
        return cluster.new_store()

    async def test_it_outlasts_a_crash_of_the_server_and_writes_no_file(self, make, cluster, harness_home):
        async with make() as harness:
            await remember(harness, "red\0car")
            cluster.crash()
            cluster.start()
            assert await search(harness, "car") == ["red\ufffdcar"]
        assert not (harness_home / "memory").exists()

    async def test_a_wrong_password_is_named_and_the_run_goes_on(self, make, store):
        async with make(store=store.replace(PASSWORD, "not-the-password")) as harness:
            failed = await use(harness, "remember", text="red car")
        assert "authentication failed" in failed.text and "not-the-password" not in failed.text

    async def test_a_newer_schema_is_refused(self, make, store):
        async with make() as harness:
            await remember(harness, "red car")
        sql(store, "INSERT INTO harness_memory_schema VALUES (99)")
        async with make() as harness:
            assert "newer version" in (await use(harness, "remember", text="blue car")).text


async def test_a_store_without_its_plugin_is_not_replaced_by_a_file(make_harness):
    with pytest.raises(UsageError, match="pgvector"):
        async with make_harness(only=["memory"], settings={"memory": {"store": "postgresql:///memory"}}):
            pass
