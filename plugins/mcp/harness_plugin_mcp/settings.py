"""The settings, and what is known of a server before it is started."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Annotated, Literal, Self
from urllib.parse import parse_qsl

from pydantic import BaseModel, ConfigDict, Field, SecretStr, model_validator

from harness_core import SECRET_NAME, Flag, PluginSettings

CREDENTIAL_NAME = r"(?i)(authorization|auth|cookie|token|secret|password|apikey)$"
# Long, in one piece, and with both digits and letters: a key, whatever it is called.
KEY_LIKE = r"(?=.*\d)(?=.*[A-Za-z])[\w+=.-]*[A-Za-z0-9]{16}[\w+=.-]*"


class Strict(BaseModel):
    """Refuses unknown keys."""

    model_config = ConfigDict(extra="forbid", defer_build=True, coerce_numbers_to_str=True)


class OAuth(Strict):
    """Needed only where the server does not let clients register by themselves."""

    issuer: str | None = None
    client_id: str | None = None
    client_secret: str | None = None
    client_metadata_url: str | None = None
    redirect_uri: str | None = None
    scopes: list[str] | None = None
    grant: Literal["authorization_code", "client_credentials"] = "authorization_code"
    skip_issuer_check: bool = False
    """For an old server whose metadata names an issuer other than the address that it is served from."""


class ServerConfig(Strict):
    """How to reach one server, and what of it to offer."""

    command: str = ""
    args: list[str] = []
    env: dict[str, str] = {}
    env_file: str = ""
    cwd: str = ""
    url: str = ""
    type: Literal["stdio", "http", "sse"] | None = None
    headers: dict[str, str] = {}
    headers_command: str = ""
    """A shell command that prints more headers, as a JSON object."""
    oauth: OAuth | None = None
    roots: bool | None = None
    """Whether it is told the workspace's path. By default, a local server is, unless an argument names a folder."""
    disabled: bool = False
    tools: list[str] = ["*"]
    """Like the next three: globs over the server's own names for its tools."""
    exclude: list[str] = []
    allow: list[str] = []
    read_only: list[str] = []
    timeout: float | None = Field(default=None, gt=0)
    secrets: list[SecretStr] = []
    """Values to mask. Those that look like credentials are added, which also keeps the setting out of the log."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.command and self.url:
            raise ValueError("give a command or a url, not both")
        self.secrets = [*self.secrets, *(SecretStr(found) for found in self._credentials() if "${" not in found)]
        return self

    def _credentials(self) -> Iterator[str]:
        named = [*self.env.items(), *self.headers.items(), *parse_qsl(self.url.partition("?")[2])]
        for before, argument in zip(["", *self.args], self.args, strict=False):
            pair = re.fullmatch(r"([\w-]+)(?:=|: ?(?!//))(.+)", argument)
            named.append((pair[1], pair[2]) if pair else (before if before.startswith("-") else "", argument))
        named += [("", step) for step in self.url.partition("?")[0].split("/")[3:]]
        named += [("", self.url), ("secret", (self.oauth and self.oauth.client_secret) or "")]
        for name, value in named:
            yield from re.findall(r"://[^/@:\s]*:([^/@\s]+)@", value)
            is_named = SECRET_NAME.search(name.replace("-", "_")) or re.search(CREDENTIAL_NAME, name)
            if value and not value.startswith(("/", "~/", "-")) and (is_named or re.fullmatch(KEY_LIKE, value)):
                yield re.sub(r"(?i)^(bearer|basic|token) +", "", value)

    def offers(self, tool: str) -> bool:
        """Whether the model gets this tool."""
        return matches(tool, self.tools) and not matches(tool, self.exclude)


def matches(tool: str, globs: list[str]) -> bool:
    """Whether one of the globs fits the name."""
    return any(fnmatchcase(tool, glob) for glob in globs)


class Settings(PluginSettings):
    """The `[mcp]` table."""

    servers: dict[str, ServerConfig] = Field(
        {}, description="Servers by name. One with no command or url adjusts the server of that name in a JSON file."
    )
    files: Annotated[list[str], Flag("--mcp-config", "FILE", general=True)] = Field(
        [], description="More JSON files of MCP servers, such as ~/.cursor/mcp.json."
    )
    inputs: dict[str, SecretStr] = Field({}, description="Values for ${input:NAME} in VS Code's file.")
    max_tool_tokens: int = Field(5000, ge=0, description="Past this size, tools are found by search and not all sent.")
    startup_wait: float = Field(10, ge=0, description="Seconds that a run waits for servers to list their tools.")
    connect_timeout: float = Field(60, gt=0, description="Seconds after which a starting server is given up.")
    timeout: float = Field(300, gt=0, description="Seconds for a call, not counting questions to the user.")
