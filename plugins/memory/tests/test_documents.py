"""`harness memory`, and the passages that it makes."""

import json
import os
import subprocess
import sys

import pytest
from documents import pdf
from memory_helpers import offered, remember

from harness_core.command import main
from harness_plugin_memory.splitting import split


@pytest.fixture
def memory(workspace, monkeypatch, capsys):
    """Runs the command in this process, checks its status, and returns all that it printed."""
    monkeypatch.chdir(workspace)

    def run(*arguments, status=0):
        code, printed = main(["memory", *arguments]), "".join(capsys.readouterr())
        assert code == status, printed
        return printed

    return run


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def found(memory, query):
    hits = [json.loads(line) for line in memory("search", "--json", query).splitlines() if line.startswith("{")]
    return {os.path.relpath(hit["file"]): hit["text"] for hit in hits}


def test_changed_removed_and_newly_ignored_files_leave_no_passages(memory, workspace):
    write(workspace, {f"docs/{name}.md": f"otter {name}" for name in ("same", "changed", "removed", "ignored")})
    write(workspace, {"docs2/beside.md": "otter"})
    assert "5 indexed" in memory("add", "docs", "docs2")
    write(workspace, {"docs/changed.md": "badger", ".gitignore": "ignored.md"})
    (workspace / "docs/removed.md").unlink()
    assert "1 indexed, 1 unchanged, 2 removed" in memory("add", "docs")
    assert set(found(memory, "otters")) == {"docs/same.md", "docs2/beside.md"}
    assert found(memory, "badger") == {"docs/changed.md": "badger"}
    (workspace / "docs2").rename(workspace / "moved")
    assert "0 indexed, 2 unchanged, 1 removed" in memory("add")


def test_an_ignored_folder_that_was_added_by_name_stays(memory, workspace):
    write(workspace, {".gitignore": "build/", "build/a.txt": "otter"})
    memory("add", "build")
    memory("add", ".")
    assert set(found(memory, "otter")) == {"build/a.txt"}


def test_secrets_and_what_is_not_text_stay_out(memory, workspace, harness_home, tmp_path, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", "tok-1234567890")
    (harness_home / "config.toml").write_text('[files]\nsecret = ["vault/"]\n[memory]\nmax_file_bytes = 100')
    write(workspace, dict.fromkeys([".env", "id_rsa", ".ssh/config", "vault/a.txt", ".git/HEAD", "\udcff"], "otter"))
    write(workspace, {"a.png": b"otter\0", "latin.txt": b"otter caf\xe9", "big.txt": "otter " * 20, "empty.md": ""})
    write(tmp_path, {"outside.txt": "otter", "workspace/notes.txt": "otter tok-1234567890"})
    (workspace / "link.txt").symlink_to(tmp_path / "outside.txt")
    os.mkfifo(workspace / "pipe")
    said = memory("add", ".")
    assert all(part in said for part in ("secrets): .env", "UTF-8): a.png, latin.txt", "(100)): big.txt", "10 skipped"))
    assert "secrets" in memory("add", ".env", status=1)
    assert found(memory, "otter") == {"notes.txt": "otter [secret]"}


def test_a_file_saved_on_windows_gives_the_same_passages(memory, workspace):
    text = "# Otters\n\nThey hold hands.\n"
    write(workspace, {"a.md": text, "B.MD": "\ufeff" + text.replace("\n", "\r\n")})
    memory("add", ".")
    assert found(memory, "otter") == {"a.md": text.strip(), "B.MD": text.strip()}


@pytest.mark.parametrize(
    ("name", "start", "line", "end"),
    [
        ("a.py", "def f{}():", "    x = 'é中'", "    return x"),
        ("a.js", "function f{}() {{", "  x = 'é中';", "}"),
        ("a.ts", "function f{}(x: string): void {{", "  x = 'é中';", "}"),
        ("a.tsx", "function f{}(x: string) {{", "  <b>é中</b>;", "}"),
        ("a.go", "func f{}() {{", '\tx = "é中 "', "}"),
        ("a.java", "class F{} {{", "  int é中;", "}"),
        ("a.md", "## Part {}", "Some é中 text.", "End."),
    ],
)
def test_code_and_markdown_are_split_at_their_own_seams(name, start, line, end):
    parts = ["\n".join([start.format(number), *[line + "\n"] * 50, end]) for number in range(3)]
    assert split(name, "\n".join(parts)) == [(1 + 102 * number, part) for number, part in enumerate(parts)]


def test_a_minified_file_is_split_with_nothing_lost():
    text = "// made\nx=" + "[" * 30_000 + "]" * 30_000 + "\n" + "word " * 5000
    passages = split("a.js", text)
    assert "".join("".join(passage for _, passage in passages).split()) == "".join(text.split())
    assert (passages[-1][0], max(len(passage) for _, passage in passages)) == (3, 1000)


@pytest.mark.parametrize(
    ("name", "text"),
    [("a.py", "x = " + "[\n" * 10_000 + "]\n" * 10_000), ("a.md", "*a **b\n" * 20_000 + "c** d*\n" * 20_000)],
    ids=["code", "markdown"],
)
def test_deep_nesting_does_not_hang_the_command(workspace, name, text):
    write(workspace, {name: text})
    command = [sys.executable, "-m", "harness_core", "memory", "add", name]
    assert "1 indexed" in subprocess.run(command, cwd=workspace, capture_output=True, text=True, timeout=60).stdout


async def test_a_passage_is_offered_only_for_a_prompt_that_it_bears_on(cli, make_harness, workspace):
    write(workspace, {"a.md": "Certificates are renewed by the nightly job.", "b.md": "The nightly build is slow."})
    cli("memory", "add", ".")
    async with make_harness(only=["memory"]) as harness:
        assert await offered(harness, "How do we renew a certificate?") == [(workspace / "a.md").read_text()]
        assert await offered(harness, "Fix the slow login test") == []


async def test_the_command_lists_and_forgets(cli, make_harness, workspace, harness_home):
    async with make_harness(only=["memory"]) as harness:
        await remember(harness, "Otters \x1b[2J swim.", "Badgers dig.")
    write(workspace, {"docs/a.md": "zebrafish", "b.md": "badger"})
    cli("memory", "add", "docs", "b.md")
    listed = cli("memory", "list").stdout
    assert "Otters \\x1b[2J swim." in listed and f"{workspace}/docs (1 file)" in listed
    assert (cli("memory", "forget", "1", "9").returncode, cli("memory", "list").stdout) == (2, listed)
    assert cli("memory", "forget", "1", "docs").stdout == "Forgot fact 1.\nForgot docs (1 file).\n"
    assert len(cli("memory", "list").stdout.splitlines()) == 2
    assert not any(b"ebrafish" in file.read_bytes() for file in (harness_home / "memory").iterdir())
    cli("memory", "forget", "--all")
    assert cli("memory", "list").stdout == ""
    assert not any(b"adger" in file.read_bytes() for file in (harness_home / "memory").iterdir())


def test_mistakes_are_named_and_make_no_database(memory, harness_home):
    assert "does not exist" in memory("add", "nowhere", status=2)
    assert "Name a file" in memory("add", status=2)
    assert "Give a question" in memory("search", status=2)
    assert "--all" in memory("forget", status=2)
    assert "memory.owner" in memory("list", "--set", "memory.require_owner=true", status=2)
    assert "empty" in memory("list")
    assert not (harness_home / "memory").exists()


def test_pdf_and_html_are_read_as_text(memory, workspace):
    page = (
        '<html><meta charset="latin-1"><script>var badger</script><body><p class="x">The otter café.</p></body></html>'
    )
    write(
        workspace,
        {"a.pdf": pdf("The otter total is 42.").data, "b.html": page.encode("latin-1"), "broken.pdf": "otter"},
    )
    assert "The PDF cannot be read" in memory("add", ".")
    assert found(memory, "otter") == {"a.pdf": "[Page 1]\nThe otter total is 42.", "b.html": "The otter café."}
