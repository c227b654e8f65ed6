"""What a call of `fetch_url` asks for."""

import json
import re
from typing import Any, Self
from urllib.parse import urlsplit

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError, field_validator

from harness_core import ToolError, explain

METHODS = ("GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", "DELETE")
OUR_HEADERS = ("host", "content-length", "transfer-encoding", "connection", "upgrade")


class Request(BaseModel):
    """The arguments of `fetch_url`."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, defer_build=True)
    url: str
    offset: int = Field(0, ge=0, validation_alias=AliasChoices("offset", "start"))
    method: str = "GET"
    headers: dict[str, str] = {}
    body: str = ""
    run_javascript: bool = False

    @classmethod
    def parse(cls, arguments: dict[str, Any]) -> Self:
        """Check a call's arguments, taking null for absent. Raises `ToolError` to say what to fix."""
        try:
            request = cls.model_validate({name: value for name, value in arguments.items() if value is not None})
        except ValidationError as error:
            raise ToolError(f"Invalid arguments. {explain(error)}") from error
        if request.offset and not request.only_reads:
            raise ToolError("`offset` would send the request again, so it works only for a GET.")
        return request

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: str) -> str:
        url = url.strip()
        if not url.isprintable() or "\\" in url:  # Clients disagree on which host such a URL names.
            raise ValueError("percent-encode backslashes and control characters")
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("it must start with http:// or https:// and name a host")
        return url

    @field_validator("method")
    @classmethod
    def _check_method(cls, method: str) -> str:
        if (method := method.strip().upper() or "GET") not in METHODS:
            raise ValueError(f"use one of {', '.join(METHODS)}")
        return method

    @field_validator("headers")
    @classmethod
    def _check_headers(cls, headers: dict[str, str]) -> dict[str, str]:
        for name, value in headers.items():
            if name.lower() in OUR_HEADERS:
                raise ValueError(f"{name} is set for you")
            if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII) or not value.isprintable():
                raise ValueError(f"{name!r} is not a valid header")
        return {name.lower(): value.strip() for name, value in headers.items()}

    @field_validator("body", mode="before")
    @classmethod
    def _body_as_text(cls, body: Any) -> Any:
        return json.dumps(body, ensure_ascii=False) if isinstance(body, dict | list) else body

    @property
    def only_reads(self) -> bool:
        """Some servers let a header such as X-HTTP-Method-Override turn a GET into something else."""
        return self.method == "GET" and not self.body and not any("method" in name for name in self.headers)

    @property
    def is_plain(self) -> bool:
        """Whether it sends nothing but the URL."""
        return self.only_reads and not self.headers

    def __str__(self) -> str:
        headers = "".join(f"{name}: {value}\n" for name, value in self.headers.items())
        return f"{self.method} {self.url}\n{headers}\n{self.body}".strip()
