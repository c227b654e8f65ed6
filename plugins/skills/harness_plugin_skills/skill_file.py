"""Reads a SKILL.md."""

import re
from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

from harness_plugin_skills.front_matter import BadFile, field_value, front_matter
from harness_plugin_skills.templates import argument_names, keys_without_effect

MAX_DESCRIPTION = 1024
NAME = re.compile(r"[\w.:-]{1,64}")


class Skill(NamedTuple):
    """What a SKILL.md says."""

    name: str
    description: str
    folder: Path
    """With links resolved."""
    body: str
    for_model: bool = True
    for_user: bool = True
    argument_names: tuple[str, ...] = ()
    ignored_keys: tuple[str, ...] = ()
    variables: Mapping[str, str] = MappingProxyType({})
    """Those of the plugin that brings it."""


def parse(text: str, folder: Path) -> Skill:
    """The skill that a SKILL.md's text describes, or `BadFile`."""
    fields, body = front_matter(text)
    name, description, hidden, offered = (
        field_value(fields.get(key, ""))
        for key in ("name", "description", "disable-model-invocation", "user-invocable")
    )
    if not description:
        raise BadFile("its front matter has no description")
    if not NAME.fullmatch(name := "-".join((name or folder.name).lower().split())):
        raise BadFile(f"its name must be at most 64 letters, digits and hyphens, not {name[:80]!r}")
    for_model, for_user = hidden.lower() not in ("true", "yes", "on"), offered.lower() not in ("false", "no", "off")
    names, ignored = argument_names(fields), keys_without_effect(fields)
    return Skill(name, description[:MAX_DESCRIPTION], folder, body, for_model, for_user, names, ignored)
