"""What a model can do without. Gateways and new models refuse options in ways that no table foresees."""

from typing import NamedTuple


class Concession(NamedTuple):
    """Something that a model stops doing once its server has refused it."""

    field: str
    """The JSON key that shows that a request did it."""
    sign: str
    """A pattern that is found in the refusal."""
    remedy: str
    """What happens instead, in words for the user."""
    drops_field: bool = False
    """Whether it is enough to leave `field` out of the top of the body, which `WireModel.body` then does."""


def without(field: str) -> Concession:
    """A field that is left out once an error names it."""
    return Concession(field, rf"\b{field}\b", f"`{field}` is left out", drops_field=True)


def schema_in_words(field: str, sign: str) -> Concession:
    """Native structured output, which `field` asks for."""
    return Concession(field, sign, "the output's schema is stated only in the prompt")
