"""The tables, and the operations that take several statements.

Those are functions in the database, so that each is one round trip: no transaction stays open while
the server waits for a client, and a frozen process holds no lock that another needs.
"""

from psycopg import AsyncConnection
from psycopg.errors import UndefinedTable
from psycopg.rows import TupleRow

from harness_core import StoreError

INBOX_CHANNEL = "harness_mail"
"""Existing databases have this name in `harness_post`, so it cannot change without a migration."""
MIGRATION_LOCK, BLOB_LOCK = int.from_bytes(b"hrnsmigr"), int.from_bytes(b"hrnsblob")

FIRST = f"""
-- A process that holds leases. They all last as long as this row's `expires`.
CREATE TABLE harness_owners (
    id text PRIMARY KEY, host text NOT NULL, pid integer NOT NULL, expires timestamptz NOT NULL);

-- A lease is the pair of `owner` and `fence`. A fence stays until it is released, and so marks a crash.
CREATE TABLE harness_sessions (
    id text PRIMARY KEY, parent text NOT NULL, workspace text NOT NULL, title text NOT NULL,
    stop text NOT NULL DEFAULT '', created float8 NOT NULL, updated float8 NOT NULL, owner text, fence bigint);
CREATE INDEX harness_sessions_by_parent ON harness_sessions (parent, updated);
CREATE INDEX harness_sessions_by_owner ON harness_sessions (owner) WHERE owner IS NOT NULL;

-- Not jsonb, which would reorder keys and refuse NUL.
CREATE TABLE harness_entries (
    session text, id bigint, parent bigint NOT NULL, kind text NOT NULL, version integer NOT NULL,
    time float8 NOT NULL, data bytea NOT NULL, PRIMARY KEY (session, id));

-- An item that has been taken loses its data and keeps its token, so that a post that is sent again is known.
CREATE TABLE harness_inbox (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    session text NOT NULL REFERENCES harness_sessions ON DELETE CASCADE, token text NOT NULL,
    kind text NOT NULL, version integer NOT NULL, data bytea, UNIQUE (session, token));
CREATE INDEX harness_inbox_waiting ON harness_inbox (session) WHERE data IS NOT NULL;

CREATE TABLE harness_blobs (digest text PRIMARY KEY, data bytea NOT NULL);
CREATE TABLE harness_blob_users (session text, digest text, PRIMARY KEY (session, digest));
CREATE INDEX harness_blob_users_by_digest ON harness_blob_users (digest);

CREATE FUNCTION harness_now() RETURNS float8 LANGUAGE sql AS 'SELECT extract(epoch FROM clock_timestamp())::float8';

CREATE FUNCTION harness_renew(_owner text, _host text, _pid integer, _seconds float8) RETURNS void
LANGUAGE plpgsql AS $$ BEGIN
    -- Most calls find time enough left, and must not queue for the row.
    IF NOT EXISTS (SELECT FROM harness_owners
                   WHERE id = _owner AND expires > clock_timestamp() + make_interval(secs => _seconds * 0.8)) THEN
        INSERT INTO harness_owners VALUES (_owner, _host, _pid, clock_timestamp() + make_interval(secs => _seconds))
        ON CONFLICT (id) DO UPDATE SET expires = excluded.expires;
    END IF;
END $$;

-- Locks a session, and says whether it is 'unknown', 'busy' or 'free' for a new lease.
CREATE FUNCTION harness_lock(_session text, _owner text, _fence bigint) RETURNS text LANGUAGE plpgsql AS $$
DECLARE held harness_sessions;
BEGIN
    SELECT * INTO held FROM harness_sessions WHERE id = _session FOR NO KEY UPDATE;
    IF NOT FOUND THEN RETURN 'unknown'; END IF;
    -- An owner knows what it holds. If it asks again, an answer was lost or a release failed.
    IF held.owner = _owner AND held.fence <= _fence THEN RETURN 'free'; END IF;
    IF EXISTS (SELECT FROM harness_owners WHERE id = held.owner AND expires > clock_timestamp()) THEN
        RETURN 'busy';
    END IF;
    RETURN 'free';
END $$;

CREATE FUNCTION harness_acquire(
    _owner text, _host text, _pid integer, _seconds float8, _session text, _fence bigint,
    _create boolean, _parent text, _workspace text, _title text, _created float8,
    OUT state text, OUT parent text, OUT workspace text, OUT title text, OUT stop text,
    OUT created float8, OUT updated float8) LANGUAGE plpgsql AS $$ BEGIN
    IF _create THEN
        INSERT INTO harness_sessions
        VALUES (_session, _parent, _workspace, _title, '', coalesce(nullif(_created, 0), harness_now()), harness_now())
        ON CONFLICT DO NOTHING;
    END IF;
    state := harness_lock(_session, _owner, _fence);
    IF state <> 'free' THEN RETURN; END IF;
    PERFORM harness_renew(_owner, _host, _pid, _seconds);
    SELECT s.updated INTO updated FROM harness_sessions s WHERE id = _session;
    UPDATE harness_sessions s SET
        owner = _owner, fence = _fence, updated = harness_now(), title = coalesce(nullif(s.title, ''), _title),
        stop = CASE WHEN fence IS NULL OR (owner = _owner AND fence = _fence) THEN s.stop ELSE '' END
    WHERE id = _session
    RETURNING s.parent, s.workspace, s.title, s.stop, s.created INTO parent, workspace, title, stop, created;
END $$;

-- Returns the ids of the inbox items that wait, or NULL if the lease has passed on.
CREATE FUNCTION harness_commit(
    _owner text, _host text, _pid integer, _seconds float8, _session text, _fence bigint, _taken bigint[],
    _ids bigint[], _parents bigint[], _kinds text[], _versions integer[], _times float8[], _data bytea[])
RETURNS bigint[] LANGUAGE plpgsql AS $$ BEGIN
    PERFORM FROM harness_sessions WHERE id = _session AND owner = _owner AND fence = _fence FOR NO KEY UPDATE;
    IF NOT FOUND THEN RETURN NULL; END IF;
    PERFORM harness_renew(_owner, _host, _pid, _seconds);
    INSERT INTO harness_entries SELECT _session, * FROM unnest(_ids, _parents, _kinds, _versions, _times, _data)
    ON CONFLICT DO NOTHING;
    IF cardinality(_taken) > 0 THEN
        UPDATE harness_inbox SET data = NULL WHERE session = _session AND id = ANY (_taken);
    END IF;
    RETURN ARRAY(SELECT id FROM harness_inbox WHERE session = _session AND data IS NOT NULL);
END $$;

CREATE FUNCTION harness_post(_session text, _token text, _kind text, _version integer, _data bytea) RETURNS boolean
LANGUAGE plpgsql AS $$ BEGIN
    PERFORM FROM harness_sessions WHERE id = _session FOR KEY SHARE;
    IF NOT FOUND THEN RETURN false; END IF;
    INSERT INTO harness_inbox (session, token, kind, version, data) VALUES (_session, _token, _kind, _version, _data)
    ON CONFLICT DO NOTHING;
    PERFORM pg_notify('{INBOX_CHANNEL}', _session);
    RETURN true;
END $$;

-- The lock keeps `harness_delete` from removing a blob just as another session comes to use it.
CREATE FUNCTION harness_put_blob(_session text, _digest text, _data bytea) RETURNS void LANGUAGE plpgsql AS $$ BEGIN
    PERFORM pg_advisory_xact_lock_shared({BLOB_LOCK});
    INSERT INTO harness_blobs VALUES (_digest, _data) ON CONFLICT DO NOTHING;
    INSERT INTO harness_blob_users VALUES (_session, _digest) ON CONFLICT DO NOTHING;
END $$;

CREATE FUNCTION harness_delete(_session text, _owner text, _fence bigint) RETURNS text LANGUAGE plpgsql AS $$
DECLARE state text := harness_lock(_session, _owner, _fence);
BEGIN
    IF state <> 'free' THEN RETURN state; END IF;
    DELETE FROM harness_entries WHERE session = _session;
    DELETE FROM harness_sessions WHERE id = _session;
    PERFORM pg_advisory_xact_lock({BLOB_LOCK});
    WITH gone AS (DELETE FROM harness_blob_users WHERE session = _session RETURNING digest)
    DELETE FROM harness_blobs b USING gone WHERE b.digest = gone.digest
    AND NOT EXISTS (SELECT FROM harness_blob_users u WHERE u.digest = b.digest AND u.session <> _session);
    RETURN state;
END $$;
"""

TAGS = """
CREATE INDEX harness_sessions_by_tag ON harness_entries (data, session) WHERE kind = 'tagged';
CREATE INDEX harness_tags_by_session ON harness_entries (session) WHERE kind = 'tagged';
CREATE INDEX harness_usage_by_session ON harness_entries (session) WHERE kind = 'usage';
"""

MIGRATIONS = [FIRST, TAGS]
"""Only ever appended to. The schema's version is the number of them that have been applied."""


async def migrate(connection: AsyncConnection[TupleRow]) -> None:
    """Bring the schema up to date. When it is, this only reads, so a role that cannot create tables will do."""
    try:
        [(version,)] = await (await connection.execute("SELECT max(version) FROM harness_schema")).fetchall()
    except UndefinedTable:
        version = 0
    if version > len(MIGRATIONS):
        raise StoreError("This PostgreSQL store was written by a newer version of harness. Upgrade to open it.")
    for number, statements in enumerate(MIGRATIONS[version:], version + 1):
        # One message is one transaction. Of processes that start together, the later find the work done.
        await connection.execute(f"""
            SELECT pg_advisory_xact_lock({MIGRATION_LOCK});
            CREATE TABLE IF NOT EXISTS harness_schema (version integer PRIMARY KEY);
            DO $migration$ BEGIN
                IF NOT EXISTS (SELECT FROM harness_schema WHERE version = {number}) THEN
                    {statements}
                    INSERT INTO harness_schema VALUES ({number});
                END IF;
            END $migration$""")
