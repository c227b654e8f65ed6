"""A real PostgreSQL on loopback, and a proxy to it that loses or holds back answers."""

import asyncio
import os
import secrets
import shutil
import subprocess
import tempfile
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path

import psycopg
import pytest
from real_parts import free_port

INITDB = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
PASSWORD = "hunter2-correct-horse"
# PostgreSQL does not run as root.
AS_USER = {"user": "nobody", "group": "nogroup", "extra_groups": []} if os.geteuid() == 0 else {}


class Cluster:
    def __init__(self, folder, initdb=INITDB):
        self.folder, self.port, self.programs = folder, free_port(), Path(initdb).resolve().parent
        (folder / "password").write_text(PASSWORD)
        if AS_USER:
            shutil.chown(folder, "nobody")
        self.run(
            "initdb", "-U", "harness", "-A", "scram-sha-256", "--pwfile", "password", "--no-locale", "-EUTF8", "-N"
        )

    def run(self, program, *arguments, check=True):
        command = [self.programs / program, "-D", "data", *arguments]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, **AS_USER)
        assert done.returncode == 0 or not check, done.stderr

    def start(self):
        self.run("pg_ctl", "start", "-l", "log", "-o", f"-h 127.0.0.1 -p {self.port} -k ''")

    def crash(self, check=True):
        """Stops it with no checkpoint, so that the next start recovers from the write-ahead log."""
        self.run("pg_ctl", "stop", "-m", "immediate", check=check)

    def url(self, database="postgres"):
        return f"postgresql://harness:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def new_store(self):
        """The URL of an empty schema."""
        sql(self.url(), f"CREATE SCHEMA {(name := 's' + secrets.token_hex(4))}")
        return f"{self.url()}?options=-csearch_path%3D{name}"


def sql(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


@contextmanager
def running_postgres(initdb=INITDB):
    if not initdb:
        pytest.skip("PostgreSQL is missing: run bash .ci/setup/postgres.sh")
    with tempfile.TemporaryDirectory(prefix="harness-postgres-") as folder:
        cluster = Cluster(Path(folder), initdb)
        try:
            cluster.start()
            yield cluster
        finally:
            cluster.crash(check=False)


class Proxy:
    """Passes everything on, but for the answer to the next message that holds `marker`: that awaits `fault`,
    which returns whether to send it after all, or to drop the connection."""

    marker = None

    def disturb(self, marker, fault):
        self.marker, self.fault = marker, fault

    def lose_answer_to(self, marker):
        self.disturb(marker, lambda: asyncio.sleep(0.05, False))

    async def _relay(self, client_reader, client_writer):
        server_reader, server_writer = await asyncio.open_connection("127.0.0.1", self.server_port)
        marked = False

        async def requests():
            nonlocal marked
            while data := await client_reader.read(65536):
                if self.marker and self.marker in data:
                    self.marker, marked = None, True
                server_writer.write(data)

        async def answers():
            nonlocal marked
            while data := await server_reader.read(65536):
                if marked and not await self.fault():
                    return
                marked = False
                client_writer.write(data)

        tasks = [asyncio.create_task(requests()), asyncio.create_task(answers())]
        with suppress(asyncio.CancelledError):
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in tasks:
            task.cancel()
        client_writer.close()
        server_writer.close()


@asynccontextmanager
async def proxied(cluster, url):
    proxy = Proxy()
    proxy.server_port = cluster.port
    server = await asyncio.start_server(proxy._relay, "127.0.0.1", 0)
    proxy.url = url.replace(f":{cluster.port}/", f":{server.sockets[0].getsockname()[1]}/")
    try:
        yield proxy
    finally:
        server.close()
