"""A typed answer while it is still being written."""

from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from io import StringIO
from typing import Any, TypeVar

from pydantic import ValidationError
from typing_extensions import TypeForm

from harness_core.contracts.output import json_in
from harness_core.contracts.schema import portable
from harness_core.data.entries import Reply
from harness_core.data.events import Event, Result, RunFinished, TextDelta, TextWithdrawn, adapter_for

T = TypeVar("T")
GROWTH = 1.02
"""The text is read again once it has grown by this factor, so that all the readings cost a multiple of the last."""


async def partial_outputs(
    events: AsyncGenerator[Event, None], output: TypeForm[T]
) -> AsyncGenerator[T | Result[T], None]:
    """From a run's events: the answer so far, whenever it has changed and is a valid `output`; last, the `Result`.

    An object is valid once its required fields have begun, so give defaults to those that come late.
    """
    session, text, read = None, StringIO(), 0
    last: Any = None
    async with aclosing(events):
        async for event in events:
            session = session or event.session
            if event.session != session:  # A child's.
                continue
            if isinstance(event, RunFinished):
                yield event.result
            elif isinstance(event, Reply | TextWithdrawn):
                text, read = StringIO(), 0
            elif isinstance(event, TextDelta) and text.write(event.text) and text.tell() > read * GROWTH:
                read, value = text.tell(), _so_far(output, text.getvalue())
                if value is not None and value != last:
                    yield (last := value)


def _so_far(output: Any, text: str) -> Any:
    if output is str:
        return text
    with suppress(ValidationError):
        return adapter_for(portable(output)).validate_json(json_in(text), experimental_allow_partial="trailing-strings")
    return None
