"""One model call: through the middleware, to the model, and into the accounts."""

import secrets
from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace
from io import StringIO
from typing import Any

from pydantic_core import from_json, to_json

from harness_core.contracts.models import Completion, Model, ModelError, ModelRequest
from harness_core.contracts.output import output_instructions, output_schema, parse_output
from harness_core.contracts.tools import Tool
from harness_core.data.entries import UsageReported
from harness_core.data.errors import Stop, explain
from harness_core.data.events import TextDelta, TextWithdrawn
from harness_core.data.messages import File, Message, Part, Text, ToolCall, Usage
from harness_core.engine.extensions import nest
from harness_core.engine.state import RunState
from harness_core.log.view import View, check_pairing, message_tokens

OUTPUT_ATTEMPTS = 3
MAX_REPLY_CHARS = 4_000_000
MAX_NESTING = 64
CUT_OFF = "Your reply reached the output limit, so these arguments may be cut off. Send less in one call."


def new_request(run: RunState, model: Model, system: str, messages: Sequence[Message], **options: Any) -> ModelRequest:
    """A request with the settings' sampling options, unless `options` override them."""
    core = run.core
    names = "temperature", "top_p", "seed", "max_output_tokens", "thinking"
    defaults: dict[str, Any] = {name: getattr(core, name) for name in names} | {"extra_body": {**core.extra_body}}
    return ModelRequest(model, system, messages, session=run.session, **(defaults | options))


async def call_model(run: RunState, request: ModelRequest, *, is_step: bool) -> Completion:
    """Only a step's text is streamed to the front end. Every attempt is billed, a failed one too."""
    attempts = _Attempts(run, is_step, [])
    try:
        completion: Completion = await nest(run.extensions.around_model, attempts.send, run.public)(request)
        attempts.show_as_passed(completion)
        return completion
    except (Exception, Stop):
        attempts.withdraw()
        raise
    finally:
        for bill in attempts.bills:  # Only now, so that middleware could put a price on it.
            _charge(run, bill)
        for ancestor in run.lineage[1:]:
            await ancestor.journal.commit()


@dataclass(slots=True)
class _Attempts:
    """What is inside the middleware, which may send a request several times."""

    run: RunState
    is_step: bool
    bills: list[UsageReported]
    shown_text: str = ""
    """The text of the last attempt, if the front end saw that stream."""

    async def send(self, request: ModelRequest) -> Completion:
        run, is_step = self.run, self.is_step
        self.withdraw()
        run.raise_if_stopping()
        if is_step:
            run.release_notices(hold_more=True)
            await run.journal.commit()  # What a model has seen must begin the next request, after a crash too.
        if not isinstance(request.messages, View):
            check_pairing(request.messages)
        model, view, count = request.model, request.view, run.services.count_tokens
        estimate = view.tokens(count) + (run.prefix.tokens if is_step else count(request.system))
        completion = None
        streamed = StringIO()
        try:
            async with aclosing(model.stream(replace(request, messages=_view_for(run, model, view)))) as stream:
                async for part in stream:
                    if isinstance(part, Completion):
                        completion = part
                        continue
                    if streamed.write(getattr(part, "text", "")) and streamed.tell() > MAX_REPLY_CHARS:
                        raise ModelError(
                            f"{model.name} wrote over {MAX_REPLY_CHARS:,} characters, the limit.", "invalid"
                        )
                    if is_step and not request.hold_text:
                        run.streaming.append(part)
                        run.show(part)
            if completion is None:
                raise ModelError(f"The reply of {model.name} ended before it was complete.", "stream")
        except BaseException as error:
            self._failed(request, error, estimate, streamed.getvalue())
            raise
        self.shown_text = "" if request.hold_text else completion.text
        return self._answered(request, completion, estimate)

    def show_as_passed(self, completion: Completion) -> None:
        """If middleware has held the text back or changed it, show what it has let through."""
        if self.is_step and completion.text != self.shown_text:
            self.withdraw()
            if completion.text:
                self.run.streaming.append(delta := TextDelta(completion.text))
                self.run.show(delta)

    def _failed(self, request: ModelRequest, error: BaseException, estimate: int, streamed: str) -> None:
        if isinstance(error, Exception):
            self.withdraw()
        usage = getattr(error, "usage", None)
        if streamed and not (usage and usage.input_tokens):  # The server has worked, and had no time to say so.
            written = self.run.services.count_tokens(streamed)
            usage = vars(error)["usage"] = Usage(estimate, written, requests=1, estimated=True)
        if isinstance(usage, Usage):
            self.bills.append(UsageReported(usage, request.model.name, request.purpose))

    def _answered(self, request: ModelRequest, completion: Completion, estimate: int) -> Completion:
        name = request.model.name
        completion.model, completion.vendor = name, request.model.vendor
        if not completion.usage or not completion.usage.input_tokens:
            written = message_tokens(Message("assistant", completion.parts), self.run.services.count_tokens)
            completion.usage, estimate = Usage(estimate, written, estimated=True), 0
        completion.usage.requests = 1
        self.bills.append(UsageReported(completion.usage, name, request.purpose, estimate=estimate * self.is_step))
        if not completion.calls and not completion.text.strip() and completion.finish != "refused":
            self.withdraw()
            reason = completion.detail or completion.finish
            empty = ModelError(f"{name} sent an empty reply (finish reason: {reason}).", "empty")
            if completion.finish == "length":  # Another try would spend as much again, to the same end.
                advice = "Raise max_output_tokens, or lower --thinking."
                empty = ModelError(f"{name} used up its output limit before it said anything. {advice}", "invalid")
            empty.usage = completion.usage
            raise empty
        return completion

    def withdraw(self) -> None:
        """Take back what the front end has seen of this reply."""
        if self.is_step and self.run.streaming:
            self.run.streaming.clear()
            self.run.publish(TextWithdrawn())


def _view_for(run: RunState, model: Model, view: View) -> View:
    """The messages without other vendors' own fields, and with text in place of files that the model cannot take."""

    def readable(part: Part) -> Part:
        return Text(run.mask(part.as_part().text)) if isinstance(part, File) and not model.takes(part) else part

    def add(sent: View, message: Message) -> None:
        message = message.for_vendor(model.vendor)
        has_files = File in map(type, message.parts)
        sent.append(replace(message, parts=[*map(readable, message.parts)]) if has_files else message)

    return view.fold(("sent to", model.vendor, model.name), View, add)


def _charge(run: RunState, bill: UsageReported) -> None:
    run.usage += bill.usage
    run.append(bill)
    for ancestor in run.lineage[1:]:
        ancestor.usage += bill.usage
        ancestor.journal.append(UsageReported(bill.usage, bill.model, bill.purpose, spender=run.session))


async def side_call(run: RunState, request: ModelRequest, output: Any) -> Completion:
    """A plugin's own model call. With an `output` type, an answer that does not fit goes back with the reason."""
    if output is None:
        return await call_model(run, request, is_step=False)
    request.system = f"{request.system}\n\n{output_instructions(output)}".strip()
    request.output_schema = output_schema(output)
    for _ in range(OUTPUT_ATTEMPTS):
        completion = await call_model(run, request, is_step=False)
        try:
            return replace(completion, output=parse_output(output, completion.text))
        except ValueError as error:
            fault = str(error)
        said = Message("assistant", completion.parts, source=completion.vendor)
        request = replace(request, messages=[*request.messages, said, Message.user(fault, "harness")])
    raise ModelError(f"After {OUTPUT_ATTEMPTS} attempts: {fault}", "invalid")


def checked_call(run: RunState, call: ToolCall, *, cut_off: bool) -> ToolCall:
    """The call as it is logged: with an id of our own, and with arguments that every vendor will take back."""
    tool = _tool_meant(run, call.name)
    checked = replace(call, id=secrets.token_hex(8), name=tool.name if tool else call.name or "unnamed", arguments="{}")
    if cut_off:
        return replace(checked, fault=CUT_OFF)
    if (sent := call.arguments.strip()) in ("", "null"):
        sent = "{}"
    try:
        arguments = from_json(sent.encode(errors="surrogatepass"), allow_inf_nan=False)
    except ValueError as error:
        return replace(checked, fault=f"The arguments are not valid JSON ({error}). They began: {run.mask(sent)[:200]}")
    if not isinstance(arguments, dict) or _is_deeper(arguments, MAX_NESTING):
        return replace(checked, fault=f"The arguments must be a JSON object, nested at most {MAX_NESTING} deep.")
    try:
        if tool and (normal := tool.normalize(call.name, arguments)) != arguments:
            arguments, sent = normal, to_json(normal).decode()
    except Exception as error:
        return replace(checked, fault=run.mask(explain(error)))
    masked = run.redactor.value(arguments)
    if masked == arguments and run.redactor.text(sent) == sent:
        return replace(checked, arguments=sent)
    run.unmasked[checked.id] = arguments
    shown = to_json(masked).decode()
    # A secret that is still there was sent as a number, in whose place a mask would not be JSON.
    return replace(checked, arguments=shown if run.redactor.text(shown) == shown else "{}", masked=True)


def _tool_meant(run: RunState, name: str) -> Tool | None:
    """The tool of that name, or else the only one that has it as an alias or in another letter case."""
    if name in run.tools:
        meant = [run.tools[name].item]
    else:
        tools = [each.item for each in run.tools.values()]
        meant = [tool for tool in tools if name.lower() in map(str.lower, [tool.name, *tool.aliases])]
    return meant[0] if len(meant) == 1 else None


def _is_deeper(value: object, limit: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    children = value.values() if isinstance(value, dict) else value
    return limit == 0 or any(_is_deeper(child, limit - 1) for child in children)
