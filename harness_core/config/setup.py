"""How a run was set up: what is logged of it, and how another process gets it back."""

from typing import TYPE_CHECKING, Any

from harness_core.entries import Configured
from harness_core.errors import PluginError, UsageError, suggest
from harness_core.redact import without_password

if TYPE_CHECKING:
    from harness_core.run import Run


def describe_setup(run: "Run") -> Configured:
    harness = run.harness
    core, active = harness.config.core, harness.plugins.active
    named = run.agent.model or core.model
    # A model given as an object cannot be made again from its name.
    model = named if isinstance(named, str) else ""
    url = run.model.base_url or ""
    if core.base_url and (model == core.model or url.startswith(core.base_url.rstrip("/"))):
        url = core.base_url
    elif not run.model.url_variable:
        url = ""  # The vendor's own.
    settings = {
        key: value for key, value in harness.config.remembered.items() if harness.redactor.value(value) == value
    }
    return Configured(
        model,
        without_password(url) if model and url else None,
        run.model.key_variable,
        str(run.workspace),
        [plugin.name for plugin in active],
        [plugin.name for plugin in active if plugin.guard],
        settings,
    )


def restored_settings(setup: Configured, given: dict[str, Any]) -> dict[str, Any]:
    """The logged settings. The URL and the key's variable hold only for the endpoint that they were for."""
    settings = dict(setup.settings)
    if setup.model:
        settings["model"] = setup.model
    model = given.get("model") or setup.model
    same_vendor = model == setup.model or (setup.base_url and not _prefix(model) - _prefix(setup.model))
    if setup.model and same_vendor and not given.get("base_url"):
        settings |= {"base_url": setup.base_url, "api_key_env": setup.key_variable}
        if setup.key_variable:
            settings["api_key"] = None
    return settings


def _prefix(model: object) -> set[str]:
    return {model.partition(":")[0]} if isinstance(model, str) and ":" in model else set()


def check_guards(run: "Run") -> None:
    """A guard that the session used may be absent only if the user has disabled it by name."""
    plugins, config = run.harness.plugins, run.harness.config
    setups = run.log.entries(Configured, every_branch=True)
    for name, layer in config.disabled.items():
        if not layer.is_file and name not in plugins.all and not any(name in setup.plugins for setup in setups):
            raise UsageError(f"No plugin {name!r} is installed.{suggest(name, plugins.all)}")
    for name in setups[-1].plugins if setups else ():
        plugin = plugins.all.get(name)
        if plugins.get(name) or name in config.disabled or (plugin and plugin.off.startswith("needs")):
            continue
        if name in setups[-1].guards:
            raise PluginError(
                f"Session {run.session!r} ran under the guard {name!r}, which is no longer in use. "
                f"Bring it back, or do without it by name: --disable {name}"
            )
        config.warnings.append(f"Session {run.session!r} used the plugin {name!r}, which is no longer in use.")
