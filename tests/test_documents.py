"""A document, through the plugins that carry or show it."""

import json
from base64 import b64encode

from documents import pdf
from openai_mock import Mock
from sdk_types import sdk_reply

from harness_core import File, Harness, Message, ModelRequest, Prompt
from harness_core.testing import ScriptedModel, call
from harness_plugin_mcp.content import result_parts
from harness_plugin_otel import attributes, content


def test_a_file_on_the_command_line_is_shown_and_survives_export_and_import(cli, scripted_server, workspace, tmp_path):
    (workspace / "bill.pdf").write_bytes(pdf().data)
    server = scripted_server("42.", "Still 42.")
    flags = "--model", "m", "--base-url", server.url, "--session", "s", "--set", "only=cli,openai"
    assert cli("run", "Total?", "--file", "bill.pdf", *flags).returncode == 0
    assert "> Total? [bill.pdf]" in cli("show", "s").stdout
    assert cli("export", "s.jsonl", "s").returncode == 0
    elsewhere = {"HARNESS_HOME": str(tmp_path / "elsewhere")}
    assert cli("import", "s.jsonl", env=elsewhere).returncode == 0
    assert cli("run", "Again?", *flags, env=elsewhere).returncode == 0
    assert ["The total is 42." in json.dumps(body) for body in server.requests] == [True, True]


async def test_recall_searches_and_pages_through_a_files_text():
    book = File(b"".join(b"line %d\n" % number for number in range(9000)), "text/plain", "book.txt")
    model = ScriptedModel(then="Done.")
    async with Harness(model, only=["compaction"], store=":memory:") as harness:
        await harness.run(["Read.", book], session="s")
        prompt = (await harness.log("s")).last(Prompt).id
        async with harness.open("s", connect=True) as run:
            run.replace_view([Message.user("A summary.")], "compaction")
        model.replies += [call("recall", id=str(prompt)), call("recall", query="line 8999")]
        await harness.run("Look again.", session="s")
    page, hits = [message for message in model.requests[-1].messages if message.role == "tool"]
    assert "line 0\n" in page.text
    assert "reads on" in page.text
    assert "line 8999" not in page.text
    assert "line 8999" in hits.text


def test_a_pdf_from_an_mcp_server_is_a_file():
    resource = {"uri": "drive://bills/may.pdf", "blob": b64encode(pdf().data).decode()}
    assert result_parts({"content": [{"type": "resource", "resource": resource}]})[1] == File(
        pdf().data, name="may.pdf"
    )


async def test_a_span_names_a_file_the_response_and_the_cloud():
    async with Mock(sdk_reply()) as mock, mock.harness("azure:gpt-5.2") as harness:
        async with harness.open("s", create=True, connect=True) as run:
            assert attributes.of_completion(await run.complete("Go."))["gen_ai.response.id"] == "reply_1"
        assert attributes.of_model(run.model)["gen_ai.provider.name"] == "azure.ai.openai"
    request = ModelRequest(run.model, "", [Message("user", [File(blob="abc")])])
    named = {"type": "file", "modality": "document", "mime_type": "application/pdf", "file_id": "abc"}
    assert content.of_request(request)["gen_ai.input.messages"][0]["parts"] == [named]
