"""Skills that a server offers through MCP's skills extension. This imports the SDK."""

from typing import Any

from mcp import Client
from mcp.extensions.skills.client import SkillsClientExtension
from mcp.extensions.skills.types import EXTENSION_ID

from harness_plugin_mcp.failures import Failed


async def list_skills(client: Client) -> list[dict[str, Any]]:
    """The name, description and URI of each. Skills that share a name go by their URIs."""
    if EXTENSION_ID not in (client.server_capabilities.extensions or {}):
        return []
    skills = (await client.extension(SkillsClientExtension).list_skills()).skills
    names = [skill.name for skill in skills]
    return [
        {
            "name": each.name if names.count(each.name) == 1 else each.uri,
            "description": each.description,
            "uri": each.uri,
        }
        for each in skills
    ]


async def read_skill(client: Client, uri: str, file: str) -> list[str]:
    """One of a skill's files, checked against the server's manifest. By default SKILL.md, with the others' names."""
    skills = client.extension(SkillsClientExtension)
    try:
        skill = (await skills.get_skill(uri)).skill
        text = (await skills.read_file(skill, file or "SKILL.md", allow_dynamic=True)).text
    except UnicodeDecodeError as error:
        raise Failed(f"{file} is not text.") from error
    except ValueError as error:
        raise Failed(str(error)) from error
    if file or skill.resources == "dynamic":
        return [text]
    others = [each.uri.removeprefix(uri.removesuffix("SKILL.md")) for each in skill.resources if each.uri != uri]
    return [text, f"Its files, to read with `file`: {', '.join(others)}"] if others else [text]
