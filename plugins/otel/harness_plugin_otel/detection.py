"""Finds out whether the program has set OpenTelemetry up, without importing it."""

import sys


def program_has_a_provider() -> bool:
    """Whether a real tracer or meter provider is set. That the API is imported proves nothing: libraries do that."""
    for module, getter in (("trace", "get_tracer_provider"), ("metrics", "get_meter_provider")):
        get = getattr(sys.modules.get(f"opentelemetry.{module}"), getter, None)
        if get and not is_stand_in(get()):
            return True
    return False


def is_stand_in(provider: object) -> bool:
    """Whether it is one of the API's own providers, which record nothing."""
    return type(provider).__module__.startswith(("opentelemetry.trace", "opentelemetry.metrics"))
