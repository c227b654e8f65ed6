"""Lists the models that a session could switch to, and switches."""

from harness_core.api.harness import Harness
from harness_core.contracts.models import Model
from harness_core.data.errors import UsageError, suggest

FORCE = "--force"
UNLISTED_VENDORS = ("local", "azure")
"""Their lists do not hold the names that they take: one serves a file that we gave it, and the other deployments."""


def model_name(harness: Harness) -> str:
    """The name of the model that the next run will use."""
    model = harness.agent.model or harness.config.core.model or ""
    return model if isinstance(model, str) else model.name


async def served_models(harness: Harness) -> list[str]:
    """The models at the present model's server, named as `switch_model` takes them. Empty if it does not say."""
    name = harness.agent.model or harness.config.core.model
    if not isinstance(name, str) or name.partition(":")[0] in UNLISTED_VENDORS:
        return []
    model = await harness.models.connect(name)
    prefix = name.removesuffix(model.name) if name.endswith(model.name) else ""
    if not prefix and not harness.config.core.base_url:
        # The present name tells its vendor, but the others may not.
        adapters = harness.plugins.collect("harness_model_adapters")
        prefix = f"{model.vendor}:" if any(model.vendor in adapter.vendors for _, adapter in adapters) else ""
    return [name if served == model.name else prefix + served for served in await _listing(model)]


async def switch_model(harness: Harness, argument: str) -> str:
    """Do what `/model NAME` does, and return the name. One that its server lacks is refused, except with `--force`."""
    words = argument.split()
    if len(names := [word for word in words if word != FORCE]) != 1:
        raise UsageError("Give one name, as in: /model deepseek-flash")
    model = await harness.models.connect(name := names[0])
    is_checked = FORCE not in words and name.partition(":")[0] not in UNLISTED_VENDORS
    if is_checked and (served := await _listing(model)) and model.name not in served:
        raise UsageError(
            f"The server has no model {model.name!r}.{suggest(model.name, served)} /model lists those that it has. "
            f"If it takes this name all the same, use /model {name} {FORCE}"
        )
    # Set on the agent, not passed to each run, so that plugins' commands such as /compact use it too.
    harness.agent.model = name
    return name


async def _listing(model: Model) -> list[str]:
    return [] if model.vendor in UNLISTED_VENDORS else sorted(await model.served_names())
