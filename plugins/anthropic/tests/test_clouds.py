"""Claude on the clouds. Credentials are always given, so that no library goes looking for them on the network."""

import sys
from types import SimpleNamespace

import anthropic
import pytest
from openai_mock import Mock, error
from sdk_types import as_aws_frames, aws_frame, messages_events, sdk_reply

from harness_core import Harness, UsageError
from harness_core.wire import listed
from harness_plugin_anthropic import MessagesModel

BEDROCK = "bedrock:us.anthropic.claude-sonnet-4-5-20250929-v1:0"
KEYS = {"aws_access_key": "AKIATEST", "aws_secret_key": "secret", "aws_region": "eu-west-1"}


@pytest.fixture(autouse=True)
def aws(monkeypatch):
    variables = {"ACCESS_KEY_ID": "AKIATEST", "SECRET_ACCESS_KEY": "secret", "REGION": "eu-west-1"}
    for name, value in (variables | {"EC2_METADATA_DISABLED": "true"}).items():
        monkeypatch.setenv(f"AWS_{name}", value)


@pytest.mark.parametrize(
    ("kind", "options", "name"),
    [
        ("Bedrock", KEYS, "arn:aws:bedrock:eu-west-1:1:inference-profile/eu.anthropic.claude-opus-5-6-v1:0"),
        ("Vertex", {"region": "us-east5", "project_id": "p", "access_token": "token"}, "claude-opus-5-6@20261101"),
        ("Foundry", {"api_key": "key"}, "claude-opus-5-6"),
    ],
)
async def test_a_request_goes_where_the_sdk_sends_its_own_and_is_signed_alike(kind, options, name):
    client_class = getattr(anthropic, f"AsyncAnthropic{kind}")
    async with Mock(then=sdk_reply()) as mock, client_class(base_url=mock.url, **options) as client:
        assert (await mock.run(MessagesModel(name, client))).text == "Done."
        ours, beta = mock.requests[0], {"anthropic-beta": "thinking-binding-controls-2026-08-01"}
        shared = {key: ours.body[key] for key in ("max_tokens", "messages", "system", "thinking")}
        stream = await client.messages.create(model=name, stream=True, extra_headers=beta, **shared)
        if kind == "Bedrock":  # The SDK reads the mock's frames as we do.
            assert [event.type async for event in stream][-1] == "message_delta"
        await stream.close()
    theirs = mock.requests[1]
    assert (ours.url, ours.body) == (theirs.url, theirs.body)
    for header in ("anthropic-beta", "anthropic-version", "x-api-key", "Authorization"):
        assert ours.headers.get(header, "")[:36] == theirs.headers.get(header, "")[:36]


async def test_bedrock_is_signed_from_the_environment_and_gets_no_anthropic_key(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "ambient-key")
    frames = as_aws_frames(messages_events("Done.", []))
    async with Mock([frames[:50], 0.01, frames[50:]]) as mock:
        assert (await mock.run(BEDROCK)).text == "Done."
    headers = mock.requests[0].headers
    assert headers["Authorization"].startswith("AWS4-HMAC-SHA256 Credential=AKIATEST/")
    assert "ambient" not in str(headers)


@pytest.mark.parametrize(
    ("kind", "message", "shown", "requests"),
    [
        ("throttlingException", "Too many tokens.", "Gave up", 2),
        ("modelStreamErrorException", "It broke.", "Gave up", 2),
        ("validationException", "Bad field.", "Bad field.", 1),
    ],
)
async def test_an_exception_in_bedrocks_stream_is_told_by_its_type(kind, message, shown, requests):
    settings = {"retry": {"attempts": 2, "first_delay": 0}}
    async with Mock(then=aws_frame({"message": message}, message_type="exception", exception_type=kind)) as mock:
        result = await mock.run(BEDROCK, only=["anthropic", "retry"], settings=settings)
    assert (shown in result.detail, len(mock.requests)) == (True, requests)


async def test_what_is_not_bedrocks_stream_is_an_error():
    async with Mock(error(200, "<html>Sign in to the proxy</html>")) as mock:
        assert "not an event stream" in (await mock.run(BEDROCK)).detail


async def test_credentials_that_fail_are_named_and_not_retried(monkeypatch, tmp_path):
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "missing.json"))
    monkeypatch.setenv("ANTHROPIC_VERTEX_PROJECT_ID", "p")
    async with Mock() as mock:
        result = await mock.run("vertex:claude-opus-5", only=["anthropic", "retry"])
    assert result.detail.startswith("Could not sign in to Vertex")
    assert "missing.json" in result.detail


async def test_an_entra_token_goes_to_none_but_azure(monkeypatch):
    identity = SimpleNamespace(DefaultAzureCredential=object, get_bearer_token_provider=lambda *_: lambda: "token")
    monkeypatch.setitem(sys.modules, "azure.identity", identity)
    async with Mock() as mock:
        with pytest.raises(UsageError, match="only to Azure's own hosts"):
            await mock.run("foundry:claude-opus-5")


@pytest.mark.parametrize(
    ("model", "missing", "message"),
    [
        (BEDROCK, "botocore", "needs the package boto3"),
        ("foundry:claude-opus-5", "azure.identity", "needs the package azure-identity"),
        ("vertex:gemini-3.8-flash", "nothing", "write google-vertex:gemini-3.8-flash"),
    ],
)
async def test_a_cloud_that_is_not_set_up_says_what_it_needs(monkeypatch, model, missing, message):
    monkeypatch.setitem(sys.modules, missing, None)
    with pytest.raises(UsageError, match=message):
        async with Harness(model, only=["anthropic"]):
            pass


@pytest.mark.parametrize("name", [BEDROCK, "vertex:claude-sonnet-4-5@20250929", "foundry:claude-sonnet-4-5"])
async def test_a_clouds_model_has_a_price_and_a_window(name):
    async with Mock() as mock, mock.harness(name, api_key="key") as harness:
        model = await harness.models.connect()
        assert listed(model)
        assert await model.context_window() >= 200_000


async def test_bedrocks_own_key_is_sent_and_is_a_known_secret(monkeypatch):
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", key := "ABSK0123456789abcdefgh")
    async with Mock(sdk_reply()) as mock:
        await mock.run(BEDROCK, f"It is {key}.")
    assert mock.requests[0].headers["Authorization"] == f"Bearer {key}"
    assert b"It is [secret]." in mock.requests[0].raw
