"""Writes the fixtures in this folder, by using release 1.0.0 (commit ef9b522) as a user would.

Run it in a clone of that commit, with PostgreSQL installed:

    PYTHONPATH=tests/support ./dev python /path/to/tests/released_data/make.py

The fixtures stand for data that users already have, so never make them again with a later commit.

| File | Holds |
|---|---|
| `folders.tar.gz` | The data folder (sessions, memory, snapshots, grants, trust) and the workspace |
| `archive.jsonl` | All sessions, from `harness export` |
| `postgres.sql` | A dump of a PostgreSQL store in which the session `long` ran |
| `recording.json` | A recording of the session `priced`, from `harness record` |
| `expected.json` | What the release itself read back from each store |
"""

import asyncio
import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
import zlib
from pathlib import Path

import PIL.Image
from postgres_server import running_postgres

import harness_core
from harness_core import Decision, Harness, Image
from harness_core.testing import ScriptedServer, call
from harness_plugin_memory import set_owner

RELEASE = "ef9b522"
HERE = Path(__file__).parent
ROOT = Path("/tmp/harness-released-data")
"""Memory, snapshots, grants and trust are keyed by the workspace's path, so the test unpacks them at this one."""
WORKSPACE, HOME = ROOT / "workspace", ROOT / "home"
FILES = {
    "plan.txt": "The first draft.\n",
    "old.sh": "echo old\n",
    "docs/certificates.md": "# Certificates\n\nThey are renewed by cron on the first Monday.\n",
    "docs/AGENTS.md": "Write plainly.\n",
    "harness.toml": 'instructions = "Sign each answer with a tilde."\n',
    ".harness/agents/counter.md": "---\ndescription: Counts things.\ntools: []\n---\nYou count bolts.\n",
    ".harness/skills/shipping/SKILL.md": "---\ndescription: Ship a release.\n---\nShip on Tuesdays.\n",
}


def ledger() -> str:
    """The whole ledger."""
    return "".join(f"Line {number} of the ledger.\n" for number in range(150))


def price(item: str) -> int:
    """What an item costs."""
    return {"tea": 3}[item]


def harness_for(server, **arguments):
    return Harness("scripted", base_url=server.url, workspace=WORKSPACE, **arguments)


def command(*arguments):
    subprocess.run([sys.executable, "-m", "harness_core", *map(str, arguments)], cwd=WORKSPACE, check=True)


def picture():
    file = io.BytesIO()
    PIL.Image.new("RGB", (4, 4), "red").save(file, "PNG")
    return Image.from_bytes(file.getvalue())


async def long_session():
    """A child, a cut result, a compaction and an image. It ends waiting for approval, with a message in its inbox."""
    script = [
        call("todo", items=["Count the bolts", "Ship"]),
        call("notes", action="write", name="vault", text="The vault code is 4711."),
        call("load_skill", name="shipping"),
        call("read_file", path="docs/certificates.md"),
        call("ledger"),
        [call("start_agent", agent="counter", task="Count the bolts."), call("agent_tasks", action="wait")],
        "There are 12 bolts.",
        call("run_shell", command="echo shipped > shipped.txt"),
    ]

    def reply(body):
        if "You count bolts." in body["messages"][0]["content"]:
            return "I counted 12 bolts."
        return script.pop(0) if body.get("tools") else "A summary: the ledger was read, and 12 bolts were counted."

    small = {"context_window": 12_000, "max_result_chars": 3000, "compact_to": 0.05}
    with ScriptedServer(then=reply) as server:
        async with harness_for(server, tools=[ledger], **small) as harness:
            assert (await harness.run("Check the ledger and the bolts.", session="long")).stop == "done"
            async with harness.open("long", connect=True) as run:
                assert await run.compact()
            result = await harness.run(["Ship it with this label.", picture()], session="long")
            assert result.stop == "needs_approval"
            await harness.steer("long", "Then tell the warehouse.")


async def short_session(session, prompt, *replies, scopes=(), owner=None, tools=()):
    """Each request for approval is granted, with the next of `scopes`."""
    scopes = list(scopes)

    async def approve(request):
        return Decision(True, scope=scopes.pop(0))

    with ScriptedServer(*replies, "Done.") as server:
        async with harness_for(server, approver=approve, tools=tools) as harness:
            if owner:
                await set_owner(harness, session, owner)
            assert (await harness.run(prompt, session=session)).stop == "done"
    assert not scopes


async def read_back():
    async with Harness(workspace=WORKSPACE, lazy=True) as harness:
        store, found = harness.store, {}
        for session in (info.id for info in await store.sessions(parent=None)):
            log = await harness.log(session)
            found[session] = {
                "kinds": [entry.kind for entry in log.all],
                "view": [[message.role, zlib.crc32(message.text.encode())] for message in log.branch.view],
                "tokens": log.usage.total_tokens,
                "blobs": sorted(await store.blobs_of(session)),
            }
        return found


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


async def main():
    for name, text in FILES.items():
        (WORKSPACE / name).parent.mkdir(parents=True, exist_ok=True)
        (WORKSPACE / name).write_text(text)
    (WORKSPACE / "old.sh").chmod(0o755)
    command("trust")

    expected = {}
    with running_postgres() as cluster:
        os.environ["HARNESS_STORE"] = cluster.url()
        await long_session()
        expected["postgres"] = await read_back()
        del os.environ["HARNESS_STORE"]
        dump = [cluster.programs / "pg_dump", "--inserts", "--no-owner", cluster.url()]
        lines = subprocess.run(dump, check=True, capture_output=True, text=True).stdout.splitlines(keepends=True)
        # Lines that start with a backslash are for psql, and the test loads the dump without it.
        (HERE / "postgres.sql").write_text("".join(line for line in lines if not line.startswith("\\")))

    await long_session()
    await short_session("priced", "What does tea cost?", call("price", item="tea"), tools=[price])
    for_the_session, for_always = (call("run_shell", command=f"mkdir -p {name}") for name in ("session", "always"))
    await short_session("granted", "Make the folders.", for_the_session, for_always, scopes=["session", "always"])
    command("approvals", "deny", "command:git push")
    await short_session("taught", "Note our server.", call("remember", text="The staging server is called atlas."))
    await short_session("owned", "Note my order.", call("remember", text="They ordered oolong."), owner="customer-42")
    command("memory", "add", "docs")
    await short_session("recalled", "What is the staging server called?")
    edit = call("edit_file", path="plan.txt", old="first", new="second")
    shuffle = call("run_shell", command="mv old.sh new.sh")
    await short_session("edited", "Revise the plan.", edit, shuffle, scopes=["once"])

    command("record", "priced", HERE / "recording.json")
    (HERE / "archive.jsonl").unlink(missing_ok=True)
    command("export", HERE / "archive.jsonl")
    expected["sqlite"] = await read_back()
    (HERE / "expected.json").write_text(json.dumps(expected, sort_keys=True) + "\n")
    with tarfile.open(HERE / "folders.tar.gz", "w:gz") as archive:
        for folder in (HOME, WORKSPACE):
            archive.add(folder, folder.name, filter=anonymous)


if __name__ == "__main__":
    clone = Path(harness_core.__file__).parent.parent
    if not subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=clone, text=True).startswith(RELEASE):
        sys.exit(f"Run this in a clone of {RELEASE}.")
    os.environ.clear()
    os.environ.update(HOME=str(ROOT / "user"), HARNESS_HOME=str(HOME), PATH="/usr/bin:/bin", LANG="C.UTF-8")
    ROOT.mkdir()
    try:
        asyncio.run(main())
    finally:
        shutil.rmtree(ROOT)
