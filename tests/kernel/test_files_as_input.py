"""Documents in prompts and results."""

import io

import pytest
from pypdf import PdfWriter

from harness_core import File, Image, Prompt, UsageError, store_images
from harness_core.testing import ScriptedModel, call


class TakesPdf(ScriptedModel):
    def takes(self, file):
        return file.media_type == "application/pdf"


def scan():
    writer, out = PdfWriter(), io.BytesIO()
    writer.add_blank_page(100, 100)
    writer.write(out)
    return out.getvalue()


async def test_a_file_is_stored_once_and_each_model_gets_what_it_takes(make_harness):
    pdf, notes = (
        File(scan(), "application/octet-stream", name="a.pdf"),
        File(b"\xef\xbb\xbfsk-0123456789", "text/plain", "b.txt"),
    )

    def fetch() -> File:
        return pdf

    native, plain = TakesPdf(call("fetch"), "Read.", name="native"), ScriptedModel("Read.")
    await make_harness(model=native, tools=[fetch], api_key="sk-0123456789").run(["Read.", pdf, notes], session="s")
    prompt, _, result = native.requests[-1].messages
    assert [part.data for part in prompt.parts + result.parts if isinstance(part, File)] == [pdf.data] * 2
    assert '<file name="b.txt">\n[secret]\n' in prompt.text

    async with make_harness(model=plain) as harness:
        await harness.run("Again.", session="s")
        assert len(await harness.store.blobs_of("s")) == 3  # The PDF, its text, and the other file masked.
        assert b"PDF" not in b"".join(record.data for record in await harness.store.read("s"))
    assert ["may be a scan" in message.text for message in plain.requests[0].messages[:3]] == [True, False, True]


async def test_a_plugin_that_stores_a_file_itself_keeps_no_secret(make_harness):
    async with make_harness(api_key="sk-0123456789") as harness, harness.open("s", create=True) as run:
        [stored] = await store_images(run.blobs, [File(b"key: sk-0123456789", "text/plain")])
        assert await run.blobs.get(stored.blob) == b"key: [secret]"


async def test_a_wrong_label_is_corrected(make_harness):
    png = b"\x89PNG\r\n\x1a\n"
    harness = make_harness(model=TakesPdf("Done."))
    await harness.run([File(png, "application/pdf"), File(b"\xff\xfe\x00", "application/pdf")], session="s")
    assert isinstance((await harness.log("s")).last(Prompt).parts[0], Image)
    assert "You cannot read this file" in harness.agent.model.requests[0].messages[0].text


async def test_a_file_is_counted_and_compacted(make_harness):
    harness = make_harness(
        "One.", only=["compaction"], context_window=8000, settings={"compaction": {"strategies": ["truncate"]}}
    )
    assert (await harness.run(["Read.", File(b"word " * 50_000, "text/plain")])).stop == "done"
    assert len(harness.agent.model.requests[0].messages[0].text) < 30_000


def test_what_is_no_file_is_refused(tmp_path):
    for make, cause in [
        (lambda: File("a.pdf"), "from_path"),
        (lambda: File(bytes(File.MAX_BYTES + 1)), "20 MB"),
        (lambda: File.from_path(tmp_path), "cannot be read"),
    ]:
        with pytest.raises(UsageError, match=cause):
            make()
