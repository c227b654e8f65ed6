"""Structured output. The schema is put in words and the answer is checked, which works with any model."""

import re
from typing import Any

from pydantic import ValidationError
from pydantic_core import to_json

from harness_core.errors import explain
from harness_core.events import adapter_for
from harness_core.schema import json_schema

FENCED = re.compile(r"```(?:json)?\s*\n(.*?)\n\s*```", re.DOTALL)


def output_instructions(output: Any) -> str:
    return f"Your final answer must be only JSON that fits this schema:\n{to_json(json_schema(output)).decode()}"


def parse_output(output: Any, answer: str) -> Any:
    """The answer as an `output`, or a `ValueError` that tells the model what to fix."""
    blocks = FENCED.findall(answer)
    try:
        return adapter_for(output).validate_json(blocks[0] if len(blocks) == 1 else answer)
    except ValidationError as error:
        raise ValueError(f"The answer does not fit the schema: {explain(error)}. Send only the JSON.") from error
