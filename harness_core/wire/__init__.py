"""A toolkit for model adapters: ready bytes go out, and raw events come back. The kernel itself never imports it.

An adapter subclasses `WireModel`, with a `History` that encodes messages and a `Reader` that decodes events.
It depends on `harness-core[wire]`.
"""

from harness_core.wire.catalogue import listed, may_be_listed, nearest_effort
from harness_core.wire.concessions import Concession, schema_in_words, without
from harness_core.wire.endpoint import Endpoint, Response, check_endpoint, http_client, require, signed_in
from harness_core.wire.failures import StreamFault
from harness_core.wire.history import History, fit_image
from harness_core.wire.model import WireModel
from harness_core.wire.reading import EventParser, Reader
from harness_core.wire.schemas import openapi_schema, portable_schema, strict_schema, tool_alias

__all__ = [
    "Concession",
    "Endpoint",
    "EventParser",
    "History",
    "Reader",
    "Response",
    "StreamFault",
    "WireModel",
    "check_endpoint",
    "fit_image",
    "http_client",
    "listed",
    "may_be_listed",
    "nearest_effort",
    "openapi_schema",
    "portable_schema",
    "require",
    "schema_in_words",
    "signed_in",
    "strict_schema",
    "tool_alias",
    "without",
]
