"""What every adapter must do. The mock judges each request, and builds each reply, by the vendor's SDK."""

import json
import re
from io import BytesIO
from itertools import pairwise

import pytest
from documents import pdf
from openai_mock import RESET, Mock, error, recorder
from PIL import Image as pillow
from pydantic import BaseModel, Field
from sdk_types import request_fault, sdk_reply

from harness_core import File, Image, Text, Tool, ToolResult

CLAUDES = [
    "claude-opus-5-6",
    "bedrock:us.anthropic.claude-opus-5-6",
    "vertex:claude-opus-5-6",
    "foundry:claude-opus-5-6",
]
GEMINIS = ["google:gemini-3.8-flash", "google-vertex:gemini-3.8-flash"]
MODELS = ["gpt-5.2", "gpt-6.2-sol", *CLAUDES, *GEMINIS]
ONLY = ["openai", "anthropic", "gemini", "retry"]
SETUP = {"only": ONLY, "api_key": "key-for-tests", "settings": {"retry": {"first_delay": 0.0005}}}
every_model = pytest.mark.parametrize("model", MODELS)


@pytest.fixture(autouse=True)
def cloud_variables(monkeypatch):
    monkeypatch.setenv("AWS_REGION", "us-east-1")
    monkeypatch.setenv("ANTHROPIC_VERTEX_PROJECT_ID", "project")


def invalid(message):
    return error(400, {"error": {"type": "invalid_request_error", "message": message}})


def png():
    pillow.new("RGB", (8, 8)).save(data := BytesIO(), "PNG")
    return Image(data.getvalue())


class Fixed(Tool):
    """Has any schema, as an MCP tool does."""

    description, effect = "A tool.", "read"

    def __init__(self, name, result="ok", **parameters):
        self.name, self.result, self.calls = name, result, []
        self._properties = parameters

    @property
    def parameters(self):
        return {"type": "object", "properties": self._properties, "required": [*self._properties]}

    async def execute(self, call):
        self.calls.append(call.arguments)
        return self.result


@every_model
async def test_a_task_with_parallel_calls_survives_faults_and_its_prompt_only_grows(model):
    note, calls = recorder()
    both = sdk_reply("Noting.", ("note", {"n": 1}), ("note", {"n": 2}))
    faults = error(429), error(503), RESET, sdk_reply("Half", ("note", {"n": 9}), cut=True)
    async with Mock(*faults, both, both, sdk_reply()) as mock:
        options = {"temperature": 0, "top_p": 0.9, "seed": 1, "max_output_tokens": 4000, "thinking": "low"}
        result = await mock.run(model, tools=[note], **options, **SETUP)
    assert (result.stop, result.text, calls) == ("done", "Done.", [1, 2, 1, 2]), result.detail
    assert mock.requests[-1].raw.count(b"SEALED") == (0 if model == "gpt-5.2" else 2)
    sent = [seen.raw.replace(b',"cache_control":{"type":"ephemeral"}', b"") for seen in mock.requests]
    assert all(later.startswith(earlier.rstrip(b"]}")) for earlier, later in pairwise(sent))


@every_model
async def test_a_silent_stream_is_given_up_and_a_bad_key_is_not_shown(model):
    async with Mock([b"", 30.0], then=error(401, {"message": "No such key: key-for-tests"})) as mock:
        settings = {name: {"idle_timeout": 0.3} for name in ONLY[:3]} | SETUP["settings"]
        result = await mock.run(model, **SETUP | {"settings": settings})
    assert "sent nothing for 0.3 s" in next(e.error for e in mock.events if e.kind == "retry.waiting")
    assert "Access was refused" in result.detail
    assert "key-for-tests" not in result.detail


async def test_a_session_changes_vendor_at_every_prompt_and_no_seal_goes_to_another():
    note, calls = recorder()
    async with Mock() as mock:
        for number, model in enumerate([*MODELS, "gpt-5.2"]):
            mock.replies += [sdk_reply("Noting.", ("note", {"n": number})), sdk_reply()]
            async with mock.harness(model, tools=[note], store=None, **SETUP) as harness:
                assert (await harness.run(["Go.", png()], session="s")).stop == "done", model
            assert b"SEALED" not in mock.requests[-2].raw
            assert all(b"noted %d" % earlier in mock.requests[-1].raw for earlier in range(number + 1))
    assert calls == list(range(len(MODELS) + 1))
    assert mock.requests[-3].raw.count(b"skip_thought_signature_validator") == len(MODELS) - 1


@pytest.mark.parametrize("model", [*MODELS, "openrouter:anthropic/claude-opus-5", "deepseek-flash"])
async def test_a_pdf_goes_as_it_is_where_the_vendor_takes_it_and_text_never_does(model):
    fetch = Fixed("fetch", ToolResult([Text("Here."), pdf("From the tool.")]))
    async with Mock(sdk_reply("Fetching.", ("fetch", {})), sdk_reply()) as mock:
        if "openrouter" in model:
            mock.replies = type(mock.replies)(lambda body, r=r: r(body | {"model": "m"}) for r in mock.replies)
        prompt = ["Read.", pdf(), File(b"plain words", "text/plain", "a.txt")]
        assert (await mock.run(model, prompt, tools=[fetch], **SETUP)).stop == "done"
    raw, is_native = mock.requests[1].raw, model != "deepseek-flash"
    assert raw.count(b"JVBERi0") == 2 * is_native
    assert (b"The total is 42." in raw, b"From the tool." in raw) == (not is_native, not is_native)
    assert b"plain words" in raw


@pytest.mark.parametrize("refusal", [invalid("A maximum of 100 PDF pages may be provided."), error(413)])
@pytest.mark.parametrize("model", ["gpt-5.2", CLAUDES[0], GEMINIS[0]])
async def test_a_refused_pdf_gives_way_to_its_text_for_good(model, refusal):
    async with Mock(refusal, then=sdk_reply()) as mock, mock.harness(model, **SETUP) as harness:
        first = await harness.run(["Read.", pdf("Use it now."), png()], session="s")
        await harness.run("Again.", session="s")
    assert (first.stop, "replaced by their text" in first.alerts[0]) == ("done", True)
    assert [b"JVBERi0" in seen.raw for seen in mock.requests] == [True, False, False]
    assert b"Use it now." in mock.requests[2].raw
    assert b"iVBOR" in mock.requests[2].raw


@pytest.mark.parametrize("model", ["gpt-5.2", CLAUDES[0], GEMINIS[0]])
async def test_a_file_with_a_secret_is_sent_and_stored_only_as_masked_text(model, monkeypatch, tmp_path):
    monkeypatch.setenv("DEPLOY_TOKEN", secret := "tok-0123456789abcdefgh")
    fetch = Fixed("fetch", ToolResult([pdf(f"Send {secret} too.")]))
    prompt = ["Read.", pdf(f"Use {secret} now."), File(f"Or {secret}.".encode(), "text/plain")]
    async with Mock(sdk_reply("Fetching.", ("fetch", {})), sdk_reply()) as mock:
        assert (await mock.run(model, prompt, tools=[fetch], store=tmp_path / "kept.db", **SETUP)).stop == "done"
    raw = mock.requests[1].raw
    assert (raw.count(b"[secret]"), b"JVBERi0" in raw) == (3, False)
    stored = b"".join(file.read_bytes() for file in tmp_path.glob("kept.db*") if file.is_file())
    assert (b"Use [secret] now." in stored, secret.encode() in stored) == (True, False)


class Bill(BaseModel):
    total: int = Field(ge=1)
    note: str | None = None


@every_model
async def test_the_vendor_enforces_an_outputs_schema_and_the_answer_is_still_checked(model):
    async with Mock(sdk_reply('{"total": 0}'), sdk_reply('{"total": 42}')) as mock:
        assert (await mock.run(model, output=Bill, tools=[recorder()[0]], **SETUP)).output == Bill(total=42)
    assert re.search(rb'"(schema|responseJsonSchema)":\{.*"total":', mock.requests[0].raw)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("gpt-5.2", "Invalid schema for response_format 'answer'"),
        ("gpt-6.2-sol", "Invalid parameter: 'text.format' of type 'json_schema' is not supported"),
        (CLAUDES[1], "output_config.format: Extra inputs are not permitted"),
        (GEMINIS[0], "Function calling with a response mime type: 'application/json' is unsupported"),
    ],
)
async def test_a_refused_schema_is_left_to_the_prompt(model, message):
    async with Mock(invalid(message), sdk_reply('{"total": 42}')) as mock:
        assert (await mock.run(model, output=Bill, **SETUP)).output == Bill(total=42)
    assert [bool(re.search(rb'"(schema|responseJsonSchema)":', seen.raw)) for seen in mock.requests] == [True, False]
    assert "stated only in the prompt" in mock.shown("alert")


@pytest.mark.parametrize("model", [*CLAUDES[:2], GEMINIS[0]])
async def test_an_odd_parameter_name_has_an_alias_that_only_the_vendor_sees(model):
    odata = Fixed("odata", **{"$filter": {"type": "string"}, "top": {"type": "integer"}})

    def call(body):
        alias = re.search(r'"required": \["([\w.-]+)", "top"\]', json.dumps(body))[1]
        return sdk_reply("Asking.", ("odata", {alias: "a eq 1", "top": 2}))(body)

    async with Mock(call, sdk_reply()) as mock:
        assert (await mock.run(model, tools=[odata], **SETUP)).stop == "done"
    assert odata.calls == [{"$filter": "a eq 1", "top": 2}]
    assert b'"$filter"' not in mock.requests[1].raw


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (CLAUDES[0], "tools.1.custom.input_schema: JSON schema is invalid."),
        ("gpt-5.2", "Invalid schema for function 'b_bad': 'x' is not valid."),
        ("gpt-6.2-sol", "Invalid 'tools[1].description': string too long."),
        (GEMINIS[0], "Unknown name at 'tools[0].function_declarations[1].parameters'"),
    ],
)
async def test_a_refused_tool_is_named_and_the_run_goes_on_without_it(model, message):
    tools = [Fixed("a_good"), Fixed("b_bad"), Fixed("c_good")]
    async with Mock(invalid(message), sdk_reply("On.", ("c_good", {})), sdk_reply()) as mock:
        assert (await mock.run(model, tools=tools, **SETUP)).stop == "done"
    assert ["b_bad" in json.dumps(body["tools"]) for body in mock.bodies] == [True, False, False]
    assert "The tool b_bad was refused" in mock.shown("alert")
    assert b"b_bad is not available" in mock.requests[2].raw


@pytest.mark.parametrize(("count", "requests"), [(9, 4), (2, 2)])
async def test_a_server_that_refuses_every_tool_ends_the_run(count, requests):
    async with Mock(then=invalid("tools.0: not allowed")) as mock:
        result = await mock.run(CLAUDES[0], tools=[Fixed(f"t{n}") for n in range(count)], **SETUP)
    assert (result.stop, len(mock.requests)) == ("error", requests)


@pytest.mark.parametrize("model", CLAUDES[:2])
async def test_a_failed_result_with_an_image_is_not_marked_as_only_text_may_be(model):
    shot = Fixed("shot", ToolResult([Text("No such button."), png()], is_error=True))
    async with Mock(sdk_reply("Trying.", ("shot", {})), sdk_reply()) as mock:
        await mock.run(model, tools=[shot], **SETUP)
    result = mock.bodies[1]["messages"][2]["content"][0]
    assert not result["is_error"]
    assert [block.get("text") for block in result["content"]] == ["The call failed.", "No such button.", None]


@pytest.mark.parametrize("model", ["gpt-5.2", CLAUDES[0], GEMINIS[0]])
async def test_a_long_response_header_is_read(model):
    async with Mock(error(400, "the real reason", x_trace="x" * 20_000)) as mock:
        assert "the real reason" in (await mock.run(model, **SETUP)).detail


@pytest.mark.parametrize(
    ("path", "body", "fault"),
    [
        ("/messages", {"messages": [{"role": "user", "content": [{"type": "text", "txt": ""}]}]}, "txt is unknown"),
        ("/messages", {"messages": [], "thinking": {"type": "off"}}, "cannot be off"),
        ("/chat/completions", {"model": "gpt-5", "messages": [{"role": "tool", "content": ""}]}, "body.messages.0"),
        ("/responses", {"model": "gpt-5", "input": [], "max_tokens": 1}, "max_tokens is unknown"),
    ],
)
def test_the_judge_of_requests_finds_a_wrong_one(path, body, fault):
    basics = {"model": "claude", "stream": True} | ({"max_tokens": 1} if path == "/messages" else {})
    assert fault in request_fault(path, basics | body)


@pytest.mark.parametrize("model", [*CLAUDES, *GEMINIS, "gemini-3.8-flash"])
async def test_the_user_speaks_first_even_if_a_history_opens_with_a_call(model):
    made = {"id": "c", "type": "function", "function": {"name": "note", "arguments": "{}"}}
    history = [{"role": "assistant", "tool_calls": [made]}, {"role": "tool", "tool_call_id": "c", "content": "Noted."}]
    async with Mock(sdk_reply()) as mock, mock.harness(model, **SETUP) as harness:
        assert (await harness.run("Go.", history=history)).stop == "done"
    turns = mock.bodies[0].get("messages") or mock.bodies[0]["contents"]
    assert next(turn["role"] for turn in turns if turn["role"] != "system") == "user"
