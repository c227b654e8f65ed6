"""Reads YAML from a stranger. A few lines can stand for gigabytes, so the work is counted as it is done."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml

MAX_CHARS, MAX_VALUES = 10_000_000, 20_000
MAX_DEPTH, MAX_NUMBER_CHARS = 20, 100


class OverLimit(Exception):
    """Its message names the limit."""


@dataclass
class Budget:
    """What the files of one folder have used together."""

    chars: int = 0
    values: int = 0

    @property
    def is_spent(self) -> bool:
        """Whether a limit has been passed, so that no more of the folder should be read."""
        return self.chars > MAX_CHARS or self.values > MAX_VALUES

    def spend(self, chars: int = 0, values: int = 0) -> None:
        """Count these, and raise `OverLimit` if that is too much."""
        self.chars += chars
        self.values += values
        if self.chars > MAX_CHARS:
            raise OverLimit(f"its folder holds more than {MAX_CHARS // 10**6} MB in all, so the rest is left out")
        if self.values > MAX_VALUES:
            raise OverLimit(f"the YAML of its folder holds more than {MAX_VALUES:,} values, so the rest is left out")


class _Loader(yaml.SafeLoader):
    """Spends from a budget for each value, and again each time that an alias repeats it."""

    def __init__(self, text: str, budget: Budget) -> None:
        super().__init__(text)
        self._budget, self._depth = budget, 0

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        if self._depth >= MAX_DEPTH:
            raise OverLimit(f"it nests more than {MAX_DEPTH} deep")
        is_alias = self.check_event(yaml.AliasEvent)
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        if is_alias:
            self._spend_again(node)
        else:
            self._budget.spend(values=1)
        # In base 60, which YAML allows, the time grows with the square of the length.
        if node.tag.endswith((":int", ":float")) and len(node.value) > MAX_NUMBER_CHARS:
            raise OverLimit(f"it has a number of more than {MAX_NUMBER_CHARS} characters")
        return node

    def _spend_again(self, node: yaml.Node) -> None:
        if node.end_mark is None:  # It is still being read.
            raise OverLimit("it has a value that refers to itself")
        if isinstance(node, yaml.ScalarNode):
            self._budget.spend(len(node.value), values=1)
            return
        self._budget.spend(values=1)
        for item in node.value:
            for child in item if isinstance(node, yaml.MappingNode) else [item]:
                self._spend_again(child)


def load_all(text: str, budget: Budget) -> Iterator[Any]:
    """Like `yaml.safe_load_all`, within the limits."""
    loader = _Loader(text, budget)
    while loader.check_data():  # type: ignore[no-untyped-call]
        yield loader.get_data()
