import asyncio
import os
import random
import re

import pytest
from files_calls import git, outcome, perform, plant, use, yes

from harness_core import Image
from harness_core.testing import call
from harness_plugin_files.diffs import CUT, unified_diff
from harness_plugin_files.walk import walk


@pytest.fixture
async def harness(make_harness):
    async with make_harness(only=["files"]) as harness:
        yield harness


async def test_reads_a_range_with_line_numbers(harness, workspace):
    plant(workspace, {"a": "\ufeffone\r\ntwo\r\nthree", "empty": ""})
    assert (await use(harness, "read_file", path="a")).text == "1\tone\n2\ttwo\n3\tthree"
    assert (await use(harness, "read_file", path="a", offset=2, limit=1)).text.startswith("2\ttwo\n[More follows")
    assert "ends before line 9" in (await use(harness, "read_file", path="a", offset=9)).text
    assert "empty" in (await use(harness, "read_file", path="empty")).text


async def test_paging_gives_back_every_character_and_is_never_cut(harness, workspace):
    content = "short\n" + "é".join(map(str, range(40_000))) + "\n" + "\n" * 9000 + "last"
    plant(workspace, {"a": content})
    lines, place = {}, {}
    while True:
        page = await use(harness, "read_file", path="a", **place)
        assert page.status == "ok" and not page.blob
        for number, text in re.findall(r"^(\d+)\t(.*)$", page.text, re.M):
            lines[number] = lines.get(number, "") + text
        if not (place := dict(re.findall(r"(offset|column)=(\d+)", page.text))):
            break
    assert "\n".join(lines.values()) == content


async def test_images_are_shown_and_other_things_are_refused_by_name(harness, workspace):
    plant(workspace, {"a.png": b"\x89PNG\r\n\x1a\n\0", "blob": b"\0\1\2\xff", "folder/main.py": ""})
    os.mkfifo(workspace / "pipe")
    assert isinstance((await use(harness, "read_file", path="a.png")).content[-1], Image)
    for path, words in {
        "blob": "binary",
        "pipe": "not a regular",
        "folder": "a folder",
        "folder/man.py": "main.py",
    }.items():
        result = await use(harness, "read_file", path=path)
        assert result.status == "error" and words in result.text


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"a\r\nb\r\n", "a\nb", "a\nx\nb", b"a\r\nx\r\nb\r\n"),
        (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
        (b"a\r\nb\r\n", "\nb", "\nc", b"a\r\nc\r\n"),
        (b"a\r\nb\nc\r\n", "b", "b\nx", b"a\r\nb\nx\nc\r\n"),
        (b"x=1\n# caf\xe9\n", "x=1", "x=2", b"x=2\n# caf\xe9\n"),
        (b"\xef\xbb\xbfx=1", "x=1", r"x=\1 é", b"\xef\xbb\xbfx=\\1 \xc3\xa9"),
    ],
)
async def test_an_edit_changes_no_other_byte_and_keeps_the_mode(harness, workspace, before, old, new, after):
    plant(workspace, {"a": before})
    (workspace / "a").chmod(0o751)
    result = await use(harness, "edit_file", path="a", old=old, new=new)
    assert (workspace / "a").read_bytes() == after
    assert (workspace / "a").stat().st_mode & 0o777 == 0o751
    assert result.details["path"] == str(workspace / "a") and result.details["diff"].startswith("--- a/a\n+++ b/a\n@@")
    assert os.listdir(workspace) == ["a"]


@pytest.mark.parametrize(
    ("before", "old", "new", "words"),
    [
        (b"x\nx\n", "x", "y", "lines 1 and 2"),
        (b"aaa", "aa", "b", "more than once"),
        (b"1\n\tx = 1\n", "    x = 2", "y", "2\t\tx = 1"),
        (b"x caf\xe9", "x", "ü", "mixing encodings"),
        (b"caf\xe9", "caf\ufffd", "tea", "not UTF-8"),
        (b"x", "", "y", "empty"),
    ],
)
async def test_a_doubtful_edit_is_refused(harness, workspace, before, old, new, words):
    plant(workspace, {"a": before})
    assert words in (await use(harness, "edit_file", path="a", old=old, new=new)).text
    assert (workspace / "a").read_bytes() == before


async def test_edits_of_one_reply_all_land(harness, workspace):
    plant(workspace, {"a": "1 2 2"})
    edits = [
        call("edit_file", path="a", old="1", new="x"),
        call("edit_file", path="a", old="2", new="y", replace_all=True),
    ]
    await perform(harness, [*edits, call("edit_file", path="a", old="x y", new="z")])
    assert (workspace / "a").read_text() == "z y"


async def test_edits_of_concurrent_sessions_all_land(make_harness, workspace):
    def reply(request):
        word = request.messages[0].text
        return "Done." if len(request.messages) > 1 else call("edit_file", path="a", old=word, new=word.upper())

    plant(workspace, {"a": "abcdefgh"})
    async with make_harness(*[reply] * 16, only=["files"]) as harness:
        await asyncio.gather(*map(harness.run, "abcdefgh"))
    assert (workspace / "a").read_text() == "ABCDEFGH"


async def test_overwriting_needs_a_current_read_which_a_new_harness_remembers(make_harness, workspace):
    plant(workspace, {"a": "\ufeffold\r\n"})
    async with make_harness(only=["files"]) as harness:
        await use(harness, "edit_file", path="a", old="old", new="older")
        assert "not read" in (await use(harness, "write_file", path="a", content="new\n")).text
        await use(harness, "read_file", path="a")
    async with make_harness(only=["files"]) as harness:
        assert outcome(await use(harness, "write_file", path="a", content="new\n")) == "ok"
        assert (workspace / "a").read_bytes() == b"\xef\xbb\xbfnew\r\n"
        plant(workspace, {"a": "the user's"})
        assert "changed since" in (await use(harness, "write_file", path="a", content="x")).text


async def test_a_rewrite_cannot_replace_a_secret_by_its_mask(make_harness, workspace, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "tok-1234567890")
    plant(workspace, {"a": "t=tok-1234567890"})
    async with make_harness(only=["files"]) as harness:
        assert (await use(harness, "read_file", path="a")).text == "1\tt=[secret]"
        assert "stands for a secret" in (await use(harness, "write_file", path="a", content="u=[secret]")).text


async def test_a_failed_write_leaves_the_file_whole(harness, workspace, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    plant(workspace, {"a": "old"})
    monkeypatch.setattr("harness_plugin_files.editing.os.fsync", full)
    assert "No space" in (await use(harness, "edit_file", path="a", old="old", new="new")).text
    assert os.listdir(workspace) == ["a"] and (workspace / "a").read_text() == "old"


async def test_nothing_outside_is_reached_or_revealed(harness, workspace):
    plant(workspace.parent, {"out/a": "private", "workspace2/a": "private"})
    (workspace / "link").symlink_to("../out")
    (workspace / "dangling").symlink_to("../out/new")
    for path in ("../out/a", "link/a", "link/../out/a", "dangling", f"{workspace}2/a", "~/a"):
        for tool, arguments in [
            ("read_file", {}),
            ("write_file", {"content": "x"}),
            ("edit_file", {"old": "absent", "new": "x"}),
            ("search_files", {"pattern": "p"}),
        ]:
            assert outcome(await use(harness, tool, path=path, **arguments)) == "denied", (tool, path)
    assert (await use(harness, "search_files", pattern="private")).text == "No matches."


@pytest.mark.parametrize("path", [".git/hooks/x", ".GIT/config", "a/AGENTS.md", "harness.toml", "rules.md", "infra/a"])
async def test_protected_paths_are_confirmed_with_a_diff(make_harness, workspace, path):
    (workspace / "AGENTS.md").symlink_to("rules.md")
    async with make_harness(only=["files"], settings={"files": {"protected": ["infra/"]}}) as harness:
        request = await use(harness, "write_file", path=path, content="new\n")
    assert request.kind == "confirm" and "+new" in request.action.preview


async def test_secret_files_are_confirmed_and_not_searched(harness, workspace):
    plant(workspace, {".env": "A=hunter", ".env.example": "A=", "k/id_rsa": "A=hunter"})
    assert outcome(await use(harness, "read_file", path=".env")) == "confirm"
    request = await use(harness, "edit_file", path=".env", old="A=", new="B=")
    assert request.kind == "confirm" and "hunter" not in request.action.preview
    found = (await use(harness, "search_files", pattern="A=")).text
    assert found.startswith(".env.example:1:A=") and "hunter" not in found and "k/id_rsa" in found


async def test_the_data_folder_and_store_are_guarded_inside_the_workspace(make_harness, workspace, monkeypatch):
    monkeypatch.setenv("HARNESS_HOME", str(workspace / "data"))
    plant(workspace, {"data/note": "needle"})
    async with make_harness(only=["files"], store=workspace / "log.db") as harness:
        assert outcome(await use(harness, "read_file", path="data/note")) == "confirm"
        assert outcome(await use(harness, "read_file", path="log.db-wal")) == "confirm"
        assert outcome(await use(harness, "write_file", path="data/config.toml", content="")) == "confirm"
        assert (await use(harness, "search_files", pattern="needle")).text.startswith("No matches.")


async def test_every_write_asks_in_the_home_folder(make_harness, workspace, monkeypatch):
    monkeypatch.setenv("HOME", str(workspace))
    async with make_harness(only=["files"]) as harness:
        assert outcome(await use(harness, "write_file", path="a", content="")) == "ask"


async def test_deleting_asks_and_removes_a_link_not_its_target(harness, workspace):
    plant(workspace, {"full/a": ""})
    (workspace / "link").symlink_to("full/a")
    assert outcome(await use(harness, "delete_file", path="link")) == "ask"
    assert "not empty" in (await use(harness, "delete_file", path="full")).text
    harness.approver = yes
    assert outcome(await use(harness, "delete_file", path="link")) == "ok"
    assert outcome(await use(harness, "delete_file", path="full")) == "error"
    assert os.listdir(workspace) == ["full"] and (workspace / "full/a").exists()


async def test_listing_by_folder_and_by_glob(harness, workspace):
    plant(
        workspace,
        {".gitignore": "out/", "out/x.py": "", "src/a.py": "", "src/b/c.ts": "", os.fsdecode(b"\xbc.txt"): ""},
    )
    assert (await use(harness, "list_files")).text == ".gitignore\nout/ (ignored)\nsrc/\n\ufffd.txt"
    assert (await use(harness, "list_files", glob="*.{py,ts}")).text == "src/a.py\nsrc/b/c.ts"
    assert (await use(harness, "list_files", path="src", glob="src/**/*.ts")).text == "src/b/c.ts"
    assert (await use(harness, "list_files", path="out", glob="*")).text == "out/x.py"


async def test_the_workspaces_ignore_file_holds_in_a_subfolder_without_git(harness, workspace):
    plant(workspace, {".gitignore": "\ufeff*.log\r\n", "src/a.log": "x", "src/a.py": "x"})
    assert (await use(harness, "search_files", pattern="x", path="src")).text == "src/a.py:1:x"


async def test_search_pages_through_every_match(harness, workspace):
    plant(
        workspace, {f"d{i % 3}/f{i}": "\ufeffhit\r\nmiss\r\n" + "hit\r\n" * 99 for i in range(20)} | {"bin": b"\0\nhit"}
    )
    lines, skip = [], 0
    while skip is not None:
        text = (await use(harness, "search_files", pattern="^hit$", offset=skip)).text
        lines += re.findall(r"^\S+:\d+:hit$", text, re.M)
        skip = int(more[1]) if (more := re.search(r"offset=(\d+)", text)) else None
    assert len(lines) == len(set(lines)) == 2000 and lines[:2] == ["d0/f0:1:hit", "d0/f0:3:hit"]


async def test_a_bad_pattern_is_an_error_and_none_is_catastrophic(make_harness, workspace):
    plant(workspace, {"a" * 200: "a" * 99 + "!", ".gitignore": "*a" * 30 + "b"})
    async with make_harness(only=["files"], settings={"files": {"search_timeout": 1}}) as harness:
        assert "not a valid" in (await use(harness, "search_files", pattern="(")).text
        assert (await use(harness, "search_files", pattern="(a+)+$", glob="a*")).text.startswith("No matches.")
        assert (await use(harness, "list_files", glob="*a" * 30 + "b")).text.startswith("No files")


def test_the_walk_ignores_what_git_ignores(workspace):
    chance = random.Random(1)
    names = ["a", "b", "a.log", "#c", "d e"]
    pieces = [*names, "*", "**", "*.log", "?", "[ab]", "[^a]", r"\#c"]
    plant(
        workspace,
        {
            "/".join([*chance.choices("ab", k=depth), name + "x" * (name in "ab")]): ""
            for depth in (0, 1, 2, 2, 3)
            for name in names
        },
    )
    git(workspace, "init", "-q")

    def pattern():
        middle = "/".join(chance.choices(pieces, k=chance.choice([1, 1, 2, 3])))
        return chance.choice(["", "", "!", "/"]) + middle + chance.choice(["", "", "/", "  "])

    for _ in range(150):
        files = {name: "\r\n".join(pattern() for _ in range(3)) for name in (".gitignore", "a/.gitignore")}
        plant(workspace, files)
        expected = git(workspace, "ls-files", "-oz", "--exclude-standard").split("\0")[:-1]
        found = [entry.path for entry, is_folder, ignored in walk(workspace) if not is_folder and not ignored]
        assert sorted(os.path.relpath(path, workspace) for path in found) == sorted(expected), files


def test_diffs_apply_with_git(workspace):
    chance = random.Random(2)
    for size in [1, 5, 30, 499, 500, 501, 3000] * 4:
        before = [f"{chance.randrange(size)}\n" for _ in range(size)]
        after = before[:]
        for _ in range(chance.randint(1, 5)):
            at = chance.randrange(len(after) + 1)
            after[at : at + chance.choice([0, 1, 40])] = ["new\n"] * chance.choice([1, 2, 600])
        old, new = "".join(before).encode(), "".join(after).encode()[: chance.choice([None, -1])]
        if not (diff := unified_diff("a", old, new)).endswith(CUT):
            plant(workspace, {"a": old, "patch": diff})
            git(workspace, "apply", "patch")
            assert (workspace / "a").read_bytes() == new
    assert unified_diff("a", b"x\n" * 99_999, b"y\n" * 99_999).endswith(CUT)
