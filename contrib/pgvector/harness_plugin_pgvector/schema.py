"""The tables. Every row names its memory, and every key starts with that name."""

from typing import Any

from psycopg import Connection

from harness_plugin_memory.storage import MemoryFault

MIGRATION_LOCK = int.from_bytes(b"hrnsmemo")

FIRST = """
CREATE TABLE harness_memories (
    memory text PRIMARY KEY, last_fact bigint NOT NULL DEFAULT 0, last_passage bigint NOT NULL DEFAULT 0);
CREATE TABLE harness_memory_calls (memory text, id text, answer text NOT NULL, PRIMARY KEY (memory, id));
CREATE TABLE harness_memory_sources (memory text, path text, PRIMARY KEY (memory, path));
CREATE TABLE harness_memory_files (memory text, path text, digest text NOT NULL, PRIMARY KEY (memory, path));

-- Facts and passages. A fact's `sameness` is a digest, since the text may be too long for an index.
CREATE TABLE harness_memory_texts (
    memory text, kind text, id bigint, text text NOT NULL, saved float8 NOT NULL, path text NOT NULL,
    line integer NOT NULL, outcome text NOT NULL, origins text NOT NULL, sameness bytea, words tsvector NOT NULL,
    PRIMARY KEY (memory, kind, id), UNIQUE (memory, sameness));
CREATE INDEX harness_memory_texts_by_path ON harness_memory_texts (memory, path);
CREATE INDEX harness_memory_texts_by_word ON harness_memory_texts USING gin (words);

-- Search is exact. An approximate index over all memories would lose a small one's matches among the others'.
CREATE TABLE harness_memory_vectors (
    memory text, kind text, id bigint, embedder text, dimensions integer, vector vector NOT NULL,
    PRIMARY KEY (memory, kind, id, embedder, dimensions),
    FOREIGN KEY (memory, kind, id) REFERENCES harness_memory_texts ON DELETE CASCADE);
"""
MIGRATIONS = [FIRST]
"""Only ever appended to. The schema's version is the number of them that have been applied."""

FIND_PGVECTOR = """
    SELECT set_config('search_path', current_setting('search_path') || ',' || extnamespace::regnamespace, false)
    FROM pg_extension WHERE extname = 'vector'"""
"""A database has the extension once, perhaps in another schema than our tables."""


def migrate(connection: Connection[Any]) -> None:
    """Bring the schema up to date. When it is, this only reads, so a role that cannot create tables will do."""
    with connection.transaction():
        connection.execute(f"SELECT pg_advisory_xact_lock({MIGRATION_LOCK})")
        [(is_there,)] = connection.execute("SELECT to_regclass('harness_memory_schema') IS NOT NULL")
        if not is_there:
            connection.execute("CREATE EXTENSION IF NOT EXISTS vector")
            connection.execute("CREATE TABLE harness_memory_schema (version integer PRIMARY KEY)")
        connection.execute(FIND_PGVECTOR)
        [(version,)] = connection.execute("SELECT coalesce(max(version), 0) FROM harness_memory_schema")
        if version > len(MIGRATIONS):
            raise MemoryFault("This PostgreSQL memory was written by a newer version of harness. Upgrade to use it.")
        for number, statements in enumerate(MIGRATIONS[version:], version + 1):
            connection.execute(f"{statements} INSERT INTO harness_memory_schema VALUES ({number})")
