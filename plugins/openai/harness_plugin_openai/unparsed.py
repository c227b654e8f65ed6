"""A server without a parser for the model's tool calls passes them on as text. Such a reply is not an answer."""

import re
from collections.abc import Collection

from harness_core import Again, CallFinished, LoopEvaluator, Run, Stop

ASK_AGAIN = "Your reply ends in a tool call that is written as text, so it did not run. Make it as a real tool call."
NO_PARSER = (
    "The model wrote a tool call as text again, so it did not run. The server probably has no tool-call parser for "
    "this model: start llama.cpp with --jinja, or vLLM with --enable-auto-tool-choice and --tool-call-parser."
)
# DeepSeek's tags are written with full-width bars.
_MARKUP = (
    r"</(\w+:)?(tool_call|tool_calls|function|function_calls|invoke)>\s*\Z"
    r"|<[|\uff5c]tool.calls?.(section.)?end[|\uff5c]>\s*\Z|<\|call\|>\s*\Z"
    r"|^\s*(<tool_call>|\[TOOL_CALLS\]|<\|python_tag\|>|<\|tool_call\|>|<function=)|\[TOOL_CALLS\]\s*[\w\[]+\W"
)
_ONLY_JSON = r'\s*(?:```\w*\s*)?\[?\s*\{\s*"name"\s*:\s*"([^"]+)"\s*,\s*"(?:arguments|parameters)"\s*:.*\}[\s\]`]*'


def is_unparsed_call(answer: str, tools: Collection[str]) -> bool:
    """Whether it has the markup of a call outside quoted code, or is nothing but the JSON of a call."""
    if as_json := re.fullmatch(_ONLY_JSON, answer, re.DOTALL):
        return as_json[1] in tools
    if "<" not in answer and "[TOOL_CALLS]" not in answer:
        return False
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "code", answer)
    return bool(re.search(_MARKUP, "\n".join(filter(str.strip, prose.split("\n"))), re.MULTILINE))


class UnparsedCalls(LoopEvaluator):
    """Asks once for a real call, and then stops the run with the likely cause."""

    order = -100

    async def evaluate(self, run: Run, answer: str) -> Again | None:
        """The text is never run as a call: it may be a quotation of something that the model has read."""
        if not run.tools or not is_unparsed_call(answer, run.tools):
            return None
        if run.state.get(UnparsedCalls) == len(run.entries(CallFinished)):  # No real call has come of asking.
            raise Stop("unfinished", NO_PARSER)
        run.state[UnparsedCalls] = len(run.entries(CallFinished))
        return Again(ASK_AGAIN)
