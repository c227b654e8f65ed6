"""One model call: through the middleware, to the model, and into the accounts."""

import secrets
from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from pydantic_core import from_json

from harness_core.engine.assembly import nest
from harness_core.entries import UsageReported
from harness_core.events import TextWithdrawn
from harness_core.messages import Message, ToolCall, Usage
from harness_core.model import Completion, Model, ModelError, ModelRequest
from harness_core.output import output_instructions, parse_output
from harness_core.view import View, check_pairing, message_tokens

if TYPE_CHECKING:
    from harness_core.run import Run

OUTPUT_ATTEMPTS = 3


def new_request(run: "Run", model: Model, system: str, messages: Sequence[Message], **options: Any) -> ModelRequest:
    core = run.harness.config.core
    names = "temperature", "top_p", "seed", "max_output_tokens", "thinking"
    defaults: dict[str, Any] = {name: getattr(core, name) for name in names} | {"extra_body": {**core.extra_body}}
    return ModelRequest(model, system, messages, **(defaults | options))


async def call_model(run: "Run", request: ModelRequest, *, is_step: bool) -> Completion:
    """Only a step's text is streamed to the front end. Every attempt is billed, a failed one too."""
    attempts = _Attempts(run, is_step, [])
    try:
        completion: Completion = await nest(run.inner.assembly.around_model, attempts.send, run)(request)
        return completion
    finally:
        for bill in attempts.bills:  # Only now, so that middleware could put a price on it.
            _charge(run, bill)
        for ancestor in run.lineage[1:]:
            await ancestor.commit()


@dataclass(slots=True)
class _Attempts:
    """What is inside the middleware, which may send a request several times."""

    run: "Run"
    is_step: bool
    bills: list[UsageReported]
    shown: bool = False

    async def send(self, request: ModelRequest) -> Completion:
        run, is_step = self.run, self.is_step
        self._withdraw()
        run.inner.raise_if_stopping()
        if is_step:
            run.inner.release_notices(hold_more=True)
            await run.commit()  # What a model has seen must begin the next request, after a crash too.
        if not isinstance(request.messages, View):
            check_pairing(request.messages)
        model, view, count = request.model, request.view, run.harness.count_tokens
        estimate = view.tokens(count) + (run.inner.briefing.tokens if is_step else count(request.system))
        completion = None
        streamed: list[str] = []
        try:
            async with aclosing(model.stream(replace(request, messages=view.for_vendor(model.vendor)))) as stream:
                async for part in stream:
                    if isinstance(part, Completion):
                        completion = part
                        continue
                    streamed.append(getattr(part, "text", ""))
                    if is_step:
                        self.shown = True
                        run.inner.show(part)
            if completion is None:
                raise ModelError(f"The reply of {model.name} ended before it was complete.", "stream")
        except BaseException as error:
            self._failed(request, error, estimate, "".join(streamed))
            raise
        return self._answered(request, completion, estimate)

    def _failed(self, request: ModelRequest, error: BaseException, estimate: int, streamed: str) -> None:
        if isinstance(error, Exception):
            self._withdraw()
        usage = getattr(error, "usage", None)
        if streamed and not (usage and usage.input_tokens):  # The server has worked, and had no time to say so.
            written = self.run.harness.count_tokens(streamed)
            usage = vars(error)["usage"] = Usage(estimate, written, requests=1, estimated=True)
        if isinstance(usage, Usage):
            self.bills.append(UsageReported(usage, request.model.name, request.purpose))

    def _answered(self, request: ModelRequest, completion: Completion, estimate: int) -> Completion:
        name = request.model.name
        completion.model, completion.vendor = name, request.model.vendor
        if not completion.usage or not completion.usage.input_tokens:
            written = message_tokens(Message("assistant", completion.parts), self.run.harness.count_tokens)
            completion.usage, estimate = Usage(estimate, written, estimated=True), 0
        completion.usage.requests = 1
        self.bills.append(UsageReported(completion.usage, name, request.purpose, estimate=estimate * self.is_step))
        if not completion.calls and not completion.text.strip() and completion.finish != "refused":
            self._withdraw()
            empty = ModelError(f"{name} sent an empty reply (finish reason: {completion.finish}).", "empty")
            empty.usage = completion.usage
            raise empty
        return completion

    def _withdraw(self) -> None:
        if self.shown:
            self.run.emit(TextWithdrawn())
        self.shown = False


def _charge(run: "Run", bill: UsageReported) -> None:
    run.usage += bill.usage
    run.append(bill)
    for ancestor in run.lineage[1:]:
        ancestor.usage += bill.usage
        ancestor.inner.journal.append(UsageReported(bill.usage, bill.model, bill.purpose, spender=run.session))


async def side_call(run: "Run", request: ModelRequest, output: Any) -> Completion:
    if output is None:
        return await call_model(run, request, is_step=False)
    request.system = f"{request.system}\n\n{output_instructions(output)}".strip()
    for _ in range(OUTPUT_ATTEMPTS):
        completion = await call_model(run, request, is_step=False)
        try:
            return replace(completion, output=parse_output(output, completion.text))
        except ValueError as error:
            fault = str(error)
        said = Message("assistant", completion.parts, source=completion.vendor)
        request = replace(request, messages=[*request.messages, said, Message.user(fault, "harness")])
    raise ModelError(f"After {OUTPUT_ATTEMPTS} attempts: {fault}", "invalid")


def checked_call(call: ToolCall, *, cut_off: bool) -> ToolCall:
    """The call with an id of our own, and with arguments that every vendor will take back."""
    arguments, fault = call.arguments.strip(), ""
    if cut_off:
        fault = "Your reply reached the output limit, so these arguments may be cut off. Send less in one call."
    elif arguments in ("", "null"):
        arguments = "{}"
    else:
        try:
            if not isinstance(from_json(arguments.encode(errors="surrogatepass"), allow_inf_nan=False), dict):
                fault = "The arguments must be a JSON object."
        except ValueError as error:
            fault = f"The arguments are not valid JSON ({error}). They began: {arguments[:200]}"
    name = call.name or "unnamed"
    return replace(call, id=secrets.token_hex(8), name=name, arguments="{}" if fault else arguments, fault=fault)
