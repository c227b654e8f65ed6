"""What client and worker both need: a store that they can share, and the Temporal server."""

from temporalio.client import Client

from harness_core import Harness, HarnessError, UsageError
from harness_plugin_temporal.settings import Settings


async def connect(harness: Harness, settings: Settings) -> Client:
    """A connection to the Temporal server that the settings name."""
    if harness.config.core.store == ":memory:":
        raise UsageError("Clients and workers meet in the store, so it cannot be :memory:.")
    key = settings.api_key.get_secret_value() if settings.api_key else None
    try:
        return await Client.connect(settings.address, namespace=settings.namespace, api_key=key, tls=settings.tls)
    except (RuntimeError, ValueError) as error:
        cause = harness.redactor.text(str(error))
        raise HarnessError(f"Cannot reach Temporal at {settings.address} (temporal.address): {cause}") from None
