"""What a typed `/name ARGUMENTS` leaves in the log, and how its run finds the arguments again.

The arguments are logged only in the prompt. So middleware that rewrites or refuses a prompt has had its say on them
before they are filled into a command's or a skill's text.
"""

from dataclasses import dataclass
from typing import ClassVar

from harness_core import Entry, Prompt, Run


@dataclass
class Invocation(Entry):
    """The base of the entries for a typed command and a typed skill."""

    opening: ClassVar[str]
    """What the prompt says before the name."""
    name: str
    lines: int
    """How many lines the arguments take. A front end may put piped input or attachments after them."""

    def prompt(self, arguments: str) -> str:
        """The prompt that the front end is to send."""
        return f"{self.opening}{self.name}: {arguments}" if arguments else f"{self.opening}{self.name}."

    def arguments(self, run: Run) -> str | None:
        """The arguments as the logged prompt has them; None if the present turn is not this invocation's."""
        prompt = present_prompt(run)
        if not prompt or prompt.id < self.id:
            return None
        _, found, rest = prompt.text.partition(f"{self.opening}{self.name}{': ' if self.lines else '.'}")
        return "\n".join(rest.split("\n")[: self.lines]) if found else None


def count_lines(text: str) -> int:
    """The value of `Invocation.lines` for some arguments."""
    return text.count("\n") + 1 if text else 0


def present_prompt(run: Run) -> Prompt | None:
    """The prompt that began this turn. Steering begins none."""
    return next((prompt for prompt in reversed(run.entries(Prompt)) if not prompt.steering), None)
