"""Structured output. The schema is put in words and the answer is checked, which works with any model."""

import re
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError
from pydantic_core import from_json, to_json

from harness_core.contracts.extensions import ContextProvider, LoopEvaluator
from harness_core.contracts.schema import json_schema, portable
from harness_core.data.entries import Again
from harness_core.data.errors import explain
from harness_core.data.events import adapter_for

if TYPE_CHECKING:
    from harness_core.api.run import Run

FENCED = re.compile(
    r"```[ \t]*(?:json[c5]?)?\s*(.*?)\s*(?:(?<!`)```+[ \t\r]*$|\Z)", re.DOTALL | re.MULTILINE | re.IGNORECASE
)
"""A code block, also one that is on a single line or is never closed."""


def output_schema(output: Any) -> dict[str, Any] | None:
    """The JSON schema of an output type; None for plain text."""
    return None if output is None or output is str else json_schema(output)


def output_instructions(output: Any) -> str:
    """What the model is told of the type that its answer must have."""
    if (schema := output_schema(output)) is None:
        return ""
    return f"Your final answer must be only JSON that fits this schema:\n{to_json(schema).decode()}"


def parse_output(output: Any, answer: str) -> Any:
    """The answer as an `output`, or a `ValueError` that tells the model what to fix."""
    if output is str:
        return answer
    try:
        return adapter_for(portable(output)).validate_json(json_in(answer))
    except ValidationError as error:
        raise ValueError(f"The answer does not fit the schema: {explain(error)}. Send only the JSON.") from error


def json_in(answer: str) -> str:
    """The one code block of an answer, or else the answer itself."""
    with suppress(ValueError):
        from_json(answer, allow_partial=True)
        return answer  # A fence in it is part of a string.
    blocks = FENCED.findall(answer)
    return str(blocks[0]) if len(blocks) == 1 else answer


class StructuredOutput(ContextProvider, LoopEvaluator):
    """Asks for the run's output type, and sends an answer back that does not fit it."""

    async def instructions(self, run: "Run") -> str | None:
        return output_instructions(run.agent.output)

    async def evaluate(self, run: "Run", answer: str) -> Again | None:
        if run.agent.output is not None:
            try:
                run.state[StructuredOutput] = parse_output(run.agent.output, answer)
            except ValueError as error:
                return Again(str(error))
        return None
