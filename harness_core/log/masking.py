"""Makes text fit to keep: no known secret in it, and nothing that UTF-8 cannot hold."""

import os
import re
from collections import Counter
from copy import copy
from dataclasses import fields, is_dataclass
from typing import Any, TypeVar

from pydantic_core import PydanticSerializationError, to_json

from harness_core.data.approval import Pending
from harness_core.data.entries import Entry
from harness_core.data.records import encode

T = TypeVar("T")
E = TypeVar("E", bound=Entry)

MASK = "[secret]"
"""What stands in a secret's place."""
SECRET_NAME = re.compile(
    r"(^|_)(API_?KEY|KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?|PAT|BEARER_TOKEN_BEDROCK)$", re.IGNORECASE
)
"""Matches the name of a variable that may hold a secret."""
URL_PASSWORD = re.compile(r"(?<=://)([^/@:\s]*):([^/@\s]+)@")
CREDENTIAL_NAME = re.compile(r"API|ACCESS|AUTH|PRIVATE|TOKEN|SECRET|PASS|CREDENTIAL", re.IGNORECASE)
"""A name that says more than `_KEY` does, which is also how people name a column or a cache entry."""
WORD_OR_NUMBER = re.compile(
    r"(?:[a-z]{1,15}|[A-Z][a-z]{1,15})(?:[A-Z][a-z]{2,15}|Id|At|By|On|Of|To)*\d{0,4}|[A-Z]{1,15}\d{0,4}|\d{1,8}"
)
PASSPHRASE_LENGTH = 20


def looks_like_credential(name: str, value: str) -> bool:
    """Whether a variable that is named like a secret holds one, rather than words such as `customer_id`."""
    if os.path.isabs(value):
        return False
    pieces = re.findall(r"[A-Za-z0-9]+", value)
    if not all(WORD_OR_NUMBER.fullmatch(piece) for piece in pieces):
        return True
    has_digit_or_symbol = re.search(r"[\d!@#$%^&*+=?~]", value)
    chosen_as_one = has_digit_or_symbol or len(value) >= PASSPHRASE_LENGTH or value.startswith("sk-")
    return bool(chosen_as_one and CREDENTIAL_NAME.search(name))


def without_password(url: str) -> str:
    """A URL that is fit to show."""
    return URL_PASSWORD.sub(r"\1@", url)


class Redactor:
    """Replaces known secrets with `MASK`. It starts with the credentials in the environment's variables."""

    def __init__(self) -> None:
        self._secrets: dict[str, bytes] = {}
        """Each secret, longest first, and how it stands in an entry's JSON."""
        self._added: Counter[str] = Counter()
        for name, value in os.environ.items():
            if SECRET_NAME.search(name) and looks_like_credential(name, value):
                self.add(value)
            if (url := URL_PASSWORD.search(value)) and looks_like_credential("PASSWORD", url[2]):
                self.add(url[2])

    def add(self, secret: str | None) -> None:
        """Mask this value from now on, unless it is under 8 characters, or a plain word under 16."""
        # Masking a placeholder such as "ollama" or "postgres" would garble ordinary text.
        if secret and len(secret) >= (16 if secret.isalpha() else 8) and secret.isprintable():
            self._added[secret] += 1
            if secret not in self._secrets:
                self._update()

    def remove(self, secret: str) -> None:
        """Undo one `add`. Every entry is searched for every secret, so the keys of past runs must not pile up."""
        self._added -= Counter([secret])
        self._update()

    def _update(self) -> None:
        # A call's arguments are JSON, in which a quote or a backslash is spelled differently.
        spellings = {each for secret in self._added for each in (secret, to_json(secret)[1:-1].decode())}
        self._secrets = {each: to_json(each)[1:-1] for each in sorted(spellings, key=len, reverse=True)}

    def text(self, text: str) -> str:
        """The text with each secret masked, and with nothing that UTF-8 cannot hold."""
        if not text.isascii():
            text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        for secret in self._secrets:
            text = text.replace(secret, MASK)
        return text

    def value(self, value: T) -> T:
        """A copy of nested data with every string in it cleaned."""
        cleaned: Any = value
        if isinstance(value, str):
            cleaned = self.text(value)
        elif isinstance(value, list | tuple):
            cleaned = [self.value(item) for item in value] if isinstance(value, list) else (*map(self.value, value),)
        elif isinstance(value, dict):
            cleaned = {self.value(key): self.value(item) for key, item in value.items()}
        elif is_dataclass(value):
            cleaned = copy(value)
            for field in fields(value):
                object.__setattr__(cleaned, field.name, self.value(getattr(value, field.name)))
            if isinstance(cleaned, Pending):
                cleaned.__post_init__()  # Which makes its arguments read-only again.
        return cleaned  # type: ignore[no-any-return]

    def entry(self, entry: E) -> tuple[E, bytes]:
        """The entry as it may be logged, and its JSON. Most are clean, and cost only a scan."""
        try:
            data = encode(entry)
            if not any(map(data.__contains__, self._secrets.values())):
                return entry, data
        except (PydanticSerializationError, UnicodeError):
            pass
        entry = self.value(entry)
        return entry, encode(entry)
