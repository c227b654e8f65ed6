"""The messages that the model sees: a list that only grows, so that work on it is done once."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, TypeVar, overload

from harness_core.data.messages import File, Image, Message, Reasoning, Text, ToolCall

TokenCounter = Callable[[str], int]
State = TypeVar("State")

TOKENS_PER_MESSAGE = 4
TOKENS_PER_IMAGE = 1000


def estimate_tokens(text: str) -> int:
    """Four bytes of UTF-8 to a token, which also suits Chinese. Reported usage corrects the rest."""
    return (len(text) if text.isascii() else len(text.encode(errors="replace"))) // 4


def message_tokens(message: Message, count: TokenCounter) -> int:
    """A message's size, which is counted once and then kept on the message."""
    if not message.tokens:
        tokens = TOKENS_PER_MESSAGE
        for part in message.parts:
            if isinstance(part, Text | Reasoning):
                tokens += count(part.text)
            elif isinstance(part, ToolCall):
                tokens += count(part.name + part.arguments) + 4 * TOKENS_PER_MESSAGE
            elif isinstance(part, File):
                tokens += part.tokens or count(part.as_text())
            else:
                tokens += TOKENS_PER_IMAGE if isinstance(part, Image) else count(str(part.opaque))
        message.tokens = tokens
    return message.tokens


def check_pairing(messages: Iterable[Message]) -> None:
    """Raise unless each call has exactly one result, directly after it."""
    waiting: set[str] = set()
    for message in messages:
        if message.role == "tool":
            if message.call_id not in waiting:
                raise ValueError(f"the result of call {message.call_id} does not follow that call")
            waiting.remove(message.call_id)
        elif waiting:
            break
        else:
            waiting = {call.id for call in message.calls}
    if waiting:
        raise ValueError(f"call {min(waiting)} has no result directly after it")


class View(Sequence[Message]):
    """The messages that the model sees, in order. A compaction makes a new view, so one view only grows."""

    def __init__(self, messages: Iterable[Message] = ()) -> None:
        self._messages = list(messages)
        self._folds: dict[Hashable, tuple[int, Any]] = {}

    def append(self, message: Message) -> None:
        """Add a message. The kernel does this as entries are logged."""
        self._messages.append(message)

    def fold(self, key: Hashable, start: Callable[[], State], add: Callable[[State, Message], object]) -> State:
        """A mutable state built from every message, where `add` has met each message only once.

        This is how an adapter keeps the encoded history, and why a step's cost does not grow.
        """
        seen, state = self._folds.pop(key, None) or (0, start())
        for message in self._messages[seen:]:
            add(state, message)
        self._folds[key] = len(self._messages), state
        return state

    def tokens(self, count: TokenCounter) -> int:
        """The size of all the messages, by a function from text to tokens."""

        def add(total: list[int], message: Message) -> None:
            total[0] += message_tokens(message, count)

        return self.fold("tokens", lambda: [0], add)[0]

    def for_vendor(self, vendor: str) -> "View":
        """The same messages without other vendors' reasoning and opaque fields."""
        return self.fold(("vendor", vendor), View, lambda view, message: view.append(message.for_vendor(vendor)))

    def __len__(self) -> int:
        return len(self._messages)

    def __iter__(self) -> Iterator[Message]:
        return iter(self._messages)

    @overload
    def __getitem__(self, index: int) -> Message: ...
    @overload
    def __getitem__(self, index: slice) -> list[Message]: ...
    def __getitem__(self, index: int | slice) -> Message | list[Message]:
        return self._messages[index]
