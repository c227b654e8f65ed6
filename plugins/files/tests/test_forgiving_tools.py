"""What a model gets when its call is nearly right, and when a file is not plain UTF-8."""

import json
import os
import tracemalloc
import unicodedata

import pytest
from files_calls import outcome, plant, use

from harness_core import ApprovalPolicy, Verdict, hookimpl


@pytest.fixture
async def harness(make_harness):
    async with make_harness(only=["files"]) as harness:
        yield harness


@pytest.mark.parametrize(
    ("tool", "arguments", "meant"),
    [
        ("read_file", {"path": "/home/user/project/src/app.py"}, "'src/app.py'"),
        ("read_file", {"path": "lib/app.py"}, "'src/app.py'"),
        ("read_file", {"path": "src/app.ts"}, "'src/app.py'"),
        ("edit_file", {"path": "App.py", "old": "a", "new": "b"}, "'src/app.py'"),
        ("delete_file", {"path": "src/apq.py"}, "'src/app.py'"),
        ("write_file", {"path": "/home/user/src/new.py", "content": ""}, "'src/new.py'"),
        ("list_files", {"path": "/path/to/folder"}, "'.', and it holds: src/"),
        ("search_files", {"path": "/tmp/repo/src", "pattern": "a"}, "'src'"),
    ],
)
async def test_a_wrong_path_gets_the_one_that_is_meant(harness, workspace, tool, arguments, meant):
    plant(workspace, {"src/app.py": "a"})
    result = await use(harness, tool, **arguments)
    assert result.status != "ok" and meant in result.text and "work around" not in result.text


async def test_a_root_that_this_machine_lacks_stands_for_the_workspace_in_a_read(harness, workspace):
    plant(workspace, {"src/app.py": "a", ".env": ""})
    page = await use(harness, "read_file", path="/no-such-root/src/app.py")
    assert page.text == "1\ta\n[The path was taken as 'src/app.py', in the workspace.]"
    assert outcome(await use(harness, "read_file", path="/no-such-root/.env")) == "confirm"
    assert outcome(await use(harness, "edit_file", path="/no-such-root/src/app.py", old="a", new="b")) == "denied"


async def test_other_harnesses_spellings_work_and_the_log_has_ours(harness, workspace):
    await use(harness, "Write", file_path="a.py", content="one\ntwo\nthree\n", description="Start")
    await use(harness, "Edit", file_path="a.py", old_string="one", new_string="1")
    await use(harness, "MultiEdit", file_path="a.py", edits=[{"old_string": "two", "new_string": "2"}])
    read = await use(harness, "Read", file_path="a.py", start_line=2, end_line=2)
    assert read.tool == "read_file" and read.text.startswith("2\t2\n")
    assert (await use(harness, "Glob", pattern="*.py")).text == "a.py"
    found = await use(harness, "Grep", pattern="THREE", output_mode="content", type="py", **{"-i": True, "-B": 1})
    assert found.text == "a.py-2-2\na.py:3:three"


async def test_several_edits_land_together_or_not_at_all(harness, workspace):
    plant(workspace, {"a": "one\ntwo\nthree\n"})
    edits = [{"old": "one", "new": "1"}, {"old": "three\n", "new": ""}]
    failed = await use(harness, "edit_file", path="a", edits=[*edits, {"old": "twin", "new": "2"}])
    assert "Edit 3 of 3" in failed.text and (workspace / "a").read_text() == "one\ntwo\nthree\n"
    done = await use(harness, "edit_file", path="a", edits=edits)
    assert done.text == "Edited a in 2 places.\n1\t1\n[Removed 1 line at line 3.]"
    assert "Give `old`" in (await use(harness, "edit_file", path="a", old="two")).text


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (
            "    if a:\n        b\nc\n",
            "if a:\n    b\n",
            "if a:\n    b\n    d\ne\n",
            "    if a:\n        b\n        d\n    e\nc\n",
        ),
        (
            "\tif a:\n\t\tb\n",
            "    if a:\n        b",
            "    if a:\n        if c:\n            b",
            "\tif a:\n\t\tif c:\n\t\t\tb\n",
        ),
        ("  x\n", "    x", "    y\n    z", "  y\n  z\n"),
        ("\tx\n", "    x", "    if y:\n        x", "\tif y:\n\t\tx\n"),
        ("a  \r\nb\r\n", "a\nb\n", "a\nc\n", "a  \r\nc\r\n"),
        ("  f(\n    1, \n  )\n", "f(\n    1,\n  )", "g(\n    2,\n  )", "  g(\n    2,\n  )\n"),
        ("Fee: 10\u00a0EUR\n", "10 EUR", "12 EUR", "Fee: 12\u00a0EUR\n"),
        ("It\u2019s a \u2013 b\n", "It's a - b", "It's a - c", "It\u2019s a \u2013 c\n"),
        ("\ufeff\ta = 1\n", "  a = 1", "  a = 2", "\ufeff\ta = 2\n"),
        ("a = 1\nb = 2\n", "1\ta = 1\n2\tb = 2", "1\ta = 1\n2\tb = 3", "a = 1\nb = 3\n"),
        ("k\n\tx\ny\n", "    x\n", "", "k\ny\n"),
    ],
)
async def test_a_near_match_lands_fitted_to_the_file(harness, workspace, before, old, new, after):
    plant(workspace, {"a": before})
    result = await use(harness, "edit_file", path="a", old=old, new=new)
    assert (workspace / "a").read_bytes().decode() == after and "fitted" in result.text


@pytest.mark.parametrize(
    ("before", "old", "words"),
    [
        ("\tx\n\t\tx\n", "  x", "more than once"),
        ("\tx = 10\n", "  x = 1\n", "not in the file"),
        ("a\n\xa0\r\n", "\n\r", "not in the file"),
        ("max = 1\n", "  x = 1", "not in the file"),
        ("pri\u200bce = 1\n", "price = 1", "U+200B"),
        ("pass\n" * 50 + "total = add(a, b)\n" + "pass\n" * 50, "total = add(a,b)", "51\ttotal = add(a, b)"),
    ],
)
async def test_what_is_not_one_near_match_is_explained(harness, workspace, before, old, words):
    plant(workspace, {"a": before})
    assert words in (await use(harness, "edit_file", path="a", old=old, new="y")).text
    assert (workspace / "a").read_bytes().decode() == before


async def test_an_edit_shows_nothing_of_a_file_that_may_not_be_read(make_harness, workspace):
    class WriteOnly(ApprovalPolicy):
        async def judge(self, run, call):
            return Verdict("deny", "It is private.") if call.action.effect == "read" else None

        @hookimpl
        def harness_approval_policies(self):
            return [self]

    plant(workspace, {"a": "pin = 4711\n"})
    async with make_harness(only=["files"], plugins=[WriteOnly]) as harness:
        for old, status in ("pim =", "error"), ("pin", "ok"):
            result = await use(harness, "edit_file", path="a", old=old, new="code")
            assert result.status == status and "4711" not in result.text


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.py", "a = 1\nb = [2]\n"),
        ("a.json", '{"a": 1,\n"b": [2]}'),
        ("a.toml", "a = 1\nb = [2]"),
        ("a.yml", "a: !Ref 1\nb: [2]"),
    ],
)
async def test_an_edit_that_breaks_the_syntax_says_so_once(harness, workspace, name, content):
    plant(workspace, {name: content})
    assert "valid" not in (await use(harness, "edit_file", path=name, old="2", new="3")).text
    broken = await use(harness, "edit_file", path=name, old="[3]", new="[3")
    assert broken.status == "ok" and "no longer valid" in broken.text and "line 2" in broken.text
    assert "valid" not in (await use(harness, "edit_file", path=name, old="3", new="4")).text


@pytest.mark.parametrize(
    ("encoding", "comment"),
    [
        ("gbk", "初始化串口"),
        ("cp932", "表示ソフト"),
        ("cp1251", "Привет, мир"),
        ("utf-16", "né"),
        ("utf-16-be", "plain"),
    ],
)
async def test_other_encodings_are_read_and_edited_in_whole_characters(harness, workspace, encoding, comment):
    text = f'// {comment}\r\nchar *p = "a\\b";\r\n'
    plant(workspace, {"a.c": text.encode(encoding)})
    page = (await use(harness, "read_file", path="a.c")).text
    assert comment in page and "not UTF-8" in page
    await use(harness, "edit_file", path="a.c", old="\\", new="/", replace_all=True)
    assert (workspace / "a.c").read_bytes() == text.replace("\\", "/").encode(encoding)
    await use(harness, "write_file", path="a.c", content=f"{comment}\n")
    assert (workspace / "a.c").read_bytes() == f"{comment}\r\n".encode(encoding)


async def test_no_character_is_split_where_the_start_of_the_file_hides_its_encoding(harness, workspace):
    plant(workspace, {"a": b"x\n" * 200_000 + "表\n".encode("cp932")})
    assert "half of a character" in (await use(harness, "edit_file", path="a", old="\\", new="/")).text


async def test_a_decomposed_name_is_found_and_gets_no_twin(harness, workspace):
    plant(workspace, {unicodedata.normalize("NFD", "été/résumé.txt"): "old"})
    assert (await use(harness, "read_file", path="été/résumé.txt")).text == "1\told"
    await use(harness, "write_file", path="été/résumé.txt", content="new")
    await use(harness, "write_file", path="été/more.txt", content="new")
    assert [path.read_text() for path in workspace.glob("*/*")] == ["new", "new"] and len(os.listdir(workspace)) == 1
    assert "sume" in (await use(harness, "list_files", glob="résumé.*")).text


async def test_a_broken_hard_link_is_reported(harness, workspace):
    plant(workspace, {"a": "1"})
    os.link(workspace / "a", workspace.parent / "cached")
    assert "hard links" in (await use(harness, "edit_file", path="a", old="1", new="2")).text
    assert (workspace.parent / "cached").read_text() == "1"


async def test_a_pdf_is_read_as_text_and_not_edited(harness, workspace):
    from pypdf import PdfWriter
    from pypdf.generic import ContentStream, DictionaryObject, NameObject

    def names(**fields):
        return DictionaryObject({NameObject(f"/{name}"): value for name, value in fields.items()})

    writer, commands = PdfWriter(), ContentStream(None, None)
    commands.set_data(b"BT /F 12 Tf (Total: 42) Tj ET")
    page = writer.add_blank_page(200, 200)
    page.replace_contents(commands)
    page[NameObject("/Resources")] = names(
        Font=names(F=names(Subtype=NameObject("/Type1"), BaseFont=NameObject("/Courier")))
    )
    writer.write(workspace / "a.pdf")
    plant(workspace, {"torn.pdf": b"%PDF-1.4\n" + b"ascii85 " * 9000})
    assert (await use(harness, "read_file", path="a.pdf")).text == "1\t[Page 1]\n2\tTotal: 42"
    assert "not edited" in (await use(harness, "edit_file", path="a.pdf", old="42", new="4")).text
    assert (await use(harness, "read_file", path="torn.pdf")).text.startswith("The PDF cannot be read")


async def test_a_notebook_is_read_and_edited_as_cells(harness, workspace):
    def code(source, *outputs):
        return {"cell_type": "code", "execution_count": 1, "metadata": {}, "outputs": [*outputs], "source": source}

    cells = [code(['x = "a"\n', "plot(x)"], {"data": {"image/png": "A" * 90_000}}), code("x", {"text": ["a\n"]})]
    plant(workspace, {"a.ipynb": json.dumps({"cells": cells, "nbformat": 4, "nbformat_minor": 5}, indent=1)})
    page = (await use(harness, "read_file", path="a.ipynb")).text
    assert '2\tx = "a"\n3\tplot(x)\n4\t<output> [image/png is left out.]\n5\t<cell 2: code>' in page
    await use(harness, "edit_file", path="a.ipynb", old='"a"\nplot(x)', new='"b"\n<cell: markdown>\n# Title')
    first, added, last = json.loads((workspace / "a.ipynb").read_text())["cells"]
    assert (first["source"], first["outputs"], last) == (['x = "b"'], [], cells[1])
    assert (added["cell_type"], added["source"]) == ("markdown", ["# Title"]) and added["id"]
    assert outcome(await use(harness, "edit_file", path="a.ipynb", old="<output> a", new="<output> b")) == "error"
    await use(harness, "edit_file", path="a.ipynb", old="<cell 2: markdown>\n# Title\n", new="")
    assert json.loads((workspace / "a.ipynb").read_text())["cells"] == [first, last]


@pytest.mark.parametrize("line", [b"some text\n", b"one line, "])
async def test_an_edit_takes_a_small_multiple_of_the_files_size(harness, workspace, line):
    plant(workspace, {"a": line * 1_000_000 + b"last"})
    tracemalloc.start()
    try:
        result = await use(
            harness, "edit_file", path="a", edits=[{"old": "last", "new": "né"}, {"old": "né", "new": "end"}]
        )
        assert result.status == "ok" and tracemalloc.get_traced_memory()[1] < 4 * 10_000_000
    finally:
        tracemalloc.stop()


async def test_a_page_fits_a_small_window(make_harness, workspace):
    plant(workspace, {"a": "word word word\n" * 5000})
    async with make_harness(only=["files"], context_window=6000) as harness:
        page = await use(harness, "read_file", path="a")
    assert len(page.text) < 6000 and not page.blob and "read on with offset=" in page.text


async def test_a_new_notebook_can_be_written_as_cells(harness, workspace):
    await use(harness, "write_file", path="a.ipynb", content="<cell: markdown>\n# Title\n<cell: code>\nx = 1\n")
    notebook = json.loads((workspace / "a.ipynb").read_text())
    cells = [(cell["cell_type"], cell["source"]) for cell in notebook["cells"]]
    assert notebook["nbformat"] == 4 and cells == [("markdown", ["# Title"]), ("code", ["x = 1"])]


async def test_a_notebook_saved_on_windows_gets_its_new_cell_and_keeps_its_layout(harness, workspace):
    cell = {"cell_type": "markdown", "metadata": {}, "source": ["one\r\n", "two\r\n", "three"]}
    plant(workspace, {"a.ipynb": "\ufeff" + json.dumps({"cells": [cell], "nbformat": 4}, indent=1)})
    await use(harness, "edit_file", path="a.ipynb", old="two", new="<cell: raw>\ntwo")
    saved = (workspace / "a.ipynb").read_bytes()
    assert [cell["source"] for cell in json.loads(saved)["cells"]] == [["one"], ["two\r\n", "three"]]
    assert saved.startswith('\ufeff{\n "cells"'.encode())


async def test_a_line_break_in_a_name_adds_no_line_to_a_diff_or_a_hint(harness, workspace):
    plant(workspace, {"a\n+forged": "one\n"})
    edited = await use(harness, "edit_file", path="a\n+forged", old="one", new="two")
    assert edited.details["diff"].splitlines()[2:] == ["@@ -1 +1 @@", "-one", "+two"]
    assert "\n" not in (await use(harness, "read_file", path="missing")).text
