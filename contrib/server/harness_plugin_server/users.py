"""Who is calling."""

import secrets
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field

from starlette.requests import Request

from harness_core import HistoryInput


@dataclass(frozen=True)
class User:
    """What a program's `authenticate` function makes of a request."""

    id: str
    """Unique among all users, of every tenant. It owns their threads and their memory."""
    deps: object = None
    instructions: str = ""
    tags: Mapping[str, str] = field(default_factory=dict)
    """`deps`, `instructions` and `tags` are given to each of their runs. The tag `user` is set to `id`."""
    may_approve: bool = False
    """Whether they may approve calls in their own threads. Questions they can always answer."""
    history: Callable[[str], HistoryInput | Awaitable[HistoryInput]] | None = None
    """Given a new thread's id, what was said in it before. Do not take this from the request."""


Authenticate = Callable[[Request], User | Awaitable[User | None] | None]
"""Returns the user, or None to refuse the request."""
TOKEN_HOLDER = User("the token's holder", may_approve=True)


def by_token(token: str) -> Authenticate:
    """Lets in whoever has the bearer token, as one user."""

    async def authenticate(request: Request) -> User | None:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        is_right = scheme.lower() == "bearer" and secrets.compare_digest(given.strip().encode(), token.encode())
        return TOKEN_HOLDER if is_right else None

    return authenticate
