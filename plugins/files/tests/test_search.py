"""Searching with ripgrep, and what a search or a listing says of the files that it left out."""

import os

import pytest
from files_calls import git, plant, use


@pytest.fixture
async def harness(make_harness):
    async with make_harness(only=["files"]) as harness:
        yield harness


async def search(harness, pattern, **arguments):
    return (await use(harness, "search_files", pattern=pattern, **arguments)).text


async def test_context_case_literal_and_files_only(harness, workspace):
    plant(workspace, {"a": "1\nf(x)\n3\n4\n5\nF(x)\n", "-b": "f(x) f(x)\nf(x)\n"})
    found = await search(harness, "f(x)", path="a", literal=True, ignore_case=True, context=1)
    assert found == "a-1-1\na:2:f(x)\na-3-3\n--\na-5-5\na:6:F(x)"
    assert await search(harness, r"f\(", files_only=True) == "-b\na"
    assert await search(harness, "--version") == "No matches."


@pytest.mark.parametrize("pattern", ["interface{}", r"\<\/b\>", r"[[]1]", r"(?i)INTER", r"e{,2}\{", r"(?P<n>1)\]\n<"])
async def test_pythons_patterns_keep_their_meaning(harness, workspace, pattern):
    plant(workspace, {"a": "interface{} [1]\n</b>\n"})
    assert (await search(harness, pattern)).startswith("a:")


@pytest.mark.parametrize(
    ("pattern", "words"), [("(?<=a)b", "look-around"), (r"(a)\1", "backreferences"), ("f(", "literal")]
)
async def test_a_pattern_that_ripgrep_lacks_gets_a_clear_error(harness, workspace, pattern, words):
    plant(workspace, {"a": "ab"})
    assert words in await search(harness, pattern) and words in await search(harness, pattern, path="a")


@pytest.mark.parametrize("ignore", [{".gitignore": "out/*"}, {".gitignore": "out/\nlib/"}, {"out/.gitignore": "*"}])
async def test_a_named_folder_is_searched_although_it_is_ignored(harness, workspace, ignore):
    plant(workspace, {"out/pkg/lib/a.py": "needle", **ignore})
    assert "Ignored files match: out/pkg/lib/a.py" in await search(harness, "needle")
    assert "out/pkg/lib/a.py" in (await use(harness, "list_files", glob="*.py")).text
    for path in "out", "out/pkg":
        assert await search(harness, "needle", path=path) == "out/pkg/lib/a.py:1:needle"
        assert (await use(harness, "list_files", path=path, glob="*.py")).text == "out/pkg/lib/a.py"


async def test_tracked_files_are_never_hidden(harness, workspace):
    plant(workspace, {".gitignore": "lib/\n*.log", "lib/a.py": "x1", "lib/b.py": "x2", "c.log": "x3", "d.py": "x4"})
    plant(workspace.parent, {"outside": "x5"})
    (workspace / "lib/link").symlink_to("../../outside")
    git(workspace, "init", "-q")
    assert await search(harness, r"x\d") == "d.py:1:x4"
    git(workspace, "add", "-f", "lib/a.py", "lib/link", "c.log")
    assert await search(harness, r"x\d") == "c.log:1:x3\nd.py:1:x4\nlib/a.py:1:x1"
    assert (await use(harness, "list_files", glob="*.py")).text == "d.py\nlib/a.py"


async def test_brackets_in_a_glob_may_be_a_folders_name(harness, workspace):
    plant(workspace, {"app/[locale]/(shop)/page.ts": "x", "app/other/page.ts": "x"})
    for glob in "app/[locale]/**", "app/[locale]/(shop)/*.[jt]s":
        assert (await use(harness, "list_files", glob=glob)).text == "app/[locale]/(shop)/page.ts"
        assert await search(harness, "x", glob=glob, files_only=True) == "app/[locale]/(shop)/page.ts"


async def test_no_matches_says_where_there_are_some(harness, workspace):
    plant(workspace, {"a.ts": "needle", "wide.log": "port\r\n".encode("utf-16"), "old.c": "// 串口".encode("gbk")})
    assert "outside the glob were left out. There are matches in a.ts" in await search(harness, "needle", glob="*.py")
    assert "not UTF-8 match: old.c" in await search(harness, "串口")
    assert await search(harness, "^port$") == "wide.log:1:port"


async def test_a_search_tells_nothing_of_what_a_secret_file_holds(harness, workspace):
    plant(workspace, {".gitignore": ".env\nout/", ".env": "hunter", "out/id_rsa": "hunter", "a.pem": "hunter"})
    for arguments in {}, {"glob": "*.py"}, {"files_only": True}, {"path": "out"}:
        assert await search(harness, "hunter", **arguments) == await search(harness, "other", **arguments)


async def test_a_long_line_is_shown_around_its_match(harness, workspace):
    plant(workspace, {"a": "é " * 50_000 + "needle" + " z" * 50_000})
    found = await search(harness, "needle")
    assert "é needle z" in found and len(found) < 400


async def test_a_search_that_hangs_is_ended(make_harness, workspace):
    os.mkfifo(workspace / ".gitignore")
    async with make_harness(only=["files"], settings={"files": {"search_timeout": 0.3}}) as harness:
        assert "did not finish" in await search(harness, "a")


async def test_code_that_is_no_valid_pattern_is_found_as_text(harness, workspace):
    plant(workspace, {"a": "Globs.typed(text)"})
    found = await search(harness, "typed(")
    assert found.startswith("a:1:") and "plain text" in found


@pytest.mark.parametrize(
    ("pattern", "literal"), [(r"f\(x\) +#\n\tb", False), ("f.x. #\n\tb", False), ("f(x) #\n\tb", True)]
)
async def test_a_line_break_in_a_pattern_matches_lf_and_crlf(harness, workspace, pattern, literal):
    plant(workspace, {"unix": "f(x) #\n\tb\n", "windows": "f(x) #\r\n\tb\r\n", "other": "f(x) #\n"})
    assert await search(harness, pattern, literal=literal, files_only=True) == "unix\nwindows"
