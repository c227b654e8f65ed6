"""Structured output. The schema is put in words and the answer is checked, which works with any model."""

import re
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError
from pydantic_core import to_json

from harness_core.contracts.extensions import ContextProvider, LoopEvaluator
from harness_core.contracts.schema import json_schema
from harness_core.data.entries import Again
from harness_core.data.errors import explain
from harness_core.data.events import adapter_for

if TYPE_CHECKING:
    from harness_core.api.run import Run

FENCED = re.compile(r"```(?:json)?\s*\n(.*?)\n\s*```", re.DOTALL)


def output_instructions(output: Any) -> str:
    """What the model is told of the type that its answer must have."""
    return f"Your final answer must be only JSON that fits this schema:\n{to_json(json_schema(output)).decode()}"


def parse_output(output: Any, answer: str) -> Any:
    """The answer as an `output`, or a `ValueError` that tells the model what to fix."""
    blocks = FENCED.findall(answer)
    try:
        return adapter_for(output).validate_json(blocks[0] if len(blocks) == 1 else answer)
    except ValidationError as error:
        raise ValueError(f"The answer does not fit the schema: {explain(error)}. Send only the JSON.") from error


class StructuredOutput(ContextProvider, LoopEvaluator):
    """Asks for the run's output type, and sends an answer back that does not fit it."""

    async def instructions(self, run: "Run") -> str | None:
        return None if run.agent.output is None else output_instructions(run.agent.output)

    async def evaluate(self, run: "Run", answer: str) -> Again | None:
        if run.agent.output is not None:
            try:
                run.state[StructuredOutput] = parse_output(run.agent.output, answer)
            except ValueError as error:
                return Again(str(error))
        return None
