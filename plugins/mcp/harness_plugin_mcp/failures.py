"""The ways in which a request to a server fails, told apart by whether it may be sent again."""

from harness_core import HarnessError


class Failed(HarnessError):
    """The server is not there, or it refused the request."""


class NotDelivered(Failed):
    """The server certainly did not act on the request, so it may be sent again."""


class OutcomeUnknown(Failed):
    """The server may have acted on the request."""
