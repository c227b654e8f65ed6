"""Reads agents from Markdown with front matter, and from YAML."""

from pathlib import Path
from typing import Any

from pydantic import ValidationError

from harness_core import suggest
from harness_plugin_agents.limited_yaml import Budget, OverLimit, load_all
from harness_plugin_agents.settings import Agent
from harness_plugin_skills.front_matter import BadFile, field_value, front_matter, read_text

OTHER_SPELLINGS = {"disallowedtools": "disallowed_tools", "maxturns": "max_steps"}
NOT_HONOURED = ("hooks", "mcpServers", "skills", "memory", "isolation", "effort")


class BadRoster(Exception):
    """Its message is the cause."""


def read_agents(file: Path, budget: Budget) -> tuple[list[Agent], bytes, list[str]]:
    """The agents, the bytes that they were read from, and the keys of Claude Code's that have no effect."""
    try:
        before = file.stat().st_ctime_ns
        text, content = read_text(file), file.read_bytes()
        if file.stat().st_ctime_ns != before:  # Trust must be for the very bytes that are used.
            raise BadRoster("it changed while it was being read")
        budget.spend(len(text))
        is_markdown = file.suffix.lower() == ".md"
        tables = [_markdown(text, file)] if is_markdown else _yaml(text, file, budget)
        ignored = [key for key in NOT_HONOURED if key.lower() in front_matter(text)[0]] if is_markdown else []
        return [Agent.model_validate(table) for table in tables], content, ignored
    except (BadFile, OverLimit, OSError) as error:
        raise BadRoster(str(error)) from error
    except ValidationError as error:
        first = error.errors()[0]
        key = str(first["loc"][0]) if first["loc"] else "agent"
        if first["type"] == "extra_forbidden":
            raise BadRoster(f"it has the unknown key {key!r}.{suggest(key, Agent.model_fields)}".rstrip(".")) from error
        raise BadRoster(f"{key}: {first['msg'].removeprefix('Value error, ')}") from error


def _markdown(text: str, file: Path) -> dict[str, Any]:
    """Other programs keep their own keys in these files, so those that we do not know are passed over."""
    raw, body = front_matter(text)
    fields = {_key(key): value for key, value in raw.items()}
    table = {key: value for key in Agent.model_fields if (value := field_value(fields.get(key, "")))}
    if field_value(fields.get("permissionmode", "")).lower() == "plan":  # Claude Code's other modes only widen.
        table["read_only"] = "true"
    name = table.get("name", "") if "name" in fields else file.stem
    return {**table, "name": name, "instructions": body or table.get("instructions", "")}


def _yaml(text: str, file: Path, budget: Budget) -> list[Any]:
    try:
        documents = [document for document in load_all(text, budget) if document is not None]
    except OverLimit:
        raise
    except Exception as error:  # A tag that does not fit its value raises all sorts.
        raise BadRoster(f"it is not valid YAML ({' '.join(str(error).split())})") from error
    tables: list[Any] = []
    for document in documents:
        data = document["agents"] if isinstance(document, dict) and "agents" in document else document
        if not isinstance(data, dict):
            tables += data if isinstance(data, list) else [data]
        elif all(isinstance(value, dict) for value in data.values()):
            tables += [{"name": name, **value} for name, value in data.items()]
        else:
            tables.append({"name": file.stem, **data})
    if not all(isinstance(table, dict) for table in tables):
        raise BadRoster("it must hold an agent or a list of agents, each with a name and other keys")
    return [
        {_key(str(key)): value for key, value in table.items() if value is not None or key == "name"}
        for table in tables
    ]


def _key(written: str) -> str:
    key = written.lower().replace("-", "_")
    return OTHER_SPELLINGS.get(key, key)
