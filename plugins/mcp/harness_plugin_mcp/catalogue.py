"""What a server offers. The last one seen is kept on disk, to stand in while the server is slow or down."""

from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from harness_core import StoreError, read_versioned, write_versioned

FORMAT = 1
MAX_INSTRUCTIONS = 2000


@dataclass
class Catalogue:
    """What a server offers."""

    tools: list[dict[str, Any]] = field(default_factory=list)
    prompts: list[dict[str, Any]] = field(default_factory=list)
    has_resources: bool = False
    instructions: str = ""
    skills: list[dict[str, Any]] = field(default_factory=list)

    @classmethod
    def of(
        cls,
        tools: list[dict[str, Any]],
        prompts: list[dict[str, Any]],
        resources: bool,
        instructions: str,
        skills: list[dict[str, Any]],
    ) -> Self:
        """A catalogue sorted by name, so that the prompt stays the same when a server changes its order."""
        return cls(
            _by_name(tools), _by_name(prompts), resources, instructions.strip()[:MAX_INSTRUCTIONS], _by_name(skills)
        )

    @classmethod
    def read(cls, path: Path) -> Self | None:
        """The catalogue that was saved at a path; None if it is missing or cannot be used."""
        with suppress(StoreError, KeyError, TypeError):  # The server will say it all again.
            return cls(**read_versioned(path, FORMAT)["catalogue"])
        return None

    def write(self, path: Path) -> None:
        """Save it for the next start. It is only a cache, so a failure is ignored."""
        with suppress(OSError):
            write_versioned(path, FORMAT, {"catalogue": asdict(self)})


def _by_name(items: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return sorted({item["name"]: item for item in items}.values(), key=lambda item: item["name"])
