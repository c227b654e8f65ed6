"""How a run is set up: what is logged of that, and what a later run may not do without."""

from harness_core.data.entries import Briefed, Configured, Entry
from harness_core.data.errors import NeedsProgram, PluginError, UsageError, suggest
from harness_core.data.records import encode
from harness_core.engine.state import RunState
from harness_core.log.masking import without_password


def log_setup(run: RunState) -> None:
    """Log how the run is set up, if that has changed, so that another process can set it up again."""
    config, active = run.services.config, run.services.plugins.active
    named = run.own_agent.model or run.core.model
    model = named if isinstance(named, str) else ""  # An object cannot be made again from its name.
    url = run.own_model.base_url or ""
    if run.core.base_url and (model == run.core.model or url.startswith(run.core.base_url.rstrip("/"))):
        url = run.core.base_url
    elif not run.own_model.url_variable:
        url = ""  # The vendor's own.
    setup = Configured(
        model,
        without_password(url) if model and url else None,
        run.own_model.key_variable,
        str(config.workspace),
        [plugin.name for plugin in active],
        [plugin.name for plugin in active if plugin.guard],
        {key: value for key, value in config.remembered.items() if run.redactor.value(value) == value},
        config.has_workspace,
    )
    log_if_changed(run, setup)


def log_if_changed(run: RunState, entry: Entry, default: Entry | None = None) -> None:
    """Log an entry, unless the last of its kind, or with none logged the default, says the same."""
    last = run.log.last(type(entry)) or default
    if not last or encode(last) != encode(entry):
        run.append(entry)


def check_guards(run: RunState) -> None:
    """A guard that the session used may be absent only if the user has disabled it by name."""
    plugins, config = run.services.plugins, run.services.config
    setups = run.log.entries(Configured, every_branch=True)
    for name, layer in config.disabled.items():
        if not layer.is_file and name not in plugins.all and not any(name in setup.plugins for setup in setups):
            raise UsageError(f"No plugin {name!r} is installed.{suggest(name, plugins.all)}")
    for name in setups[-1].plugins if setups else ():
        plugin = plugins.all.get(name)
        if plugins.get(name) or name in config.disabled or (plugin and plugin.off.startswith("needs the plugin")):
            continue
        if name in setups[-1].guards:
            raise PluginError(
                f"Session {run.session!r} ran under the guard {name!r}, which is no longer in use. "
                f"Bring it back, or do without it by name: --disable {name}"
            )
        config.warnings.append(f"Session {run.session!r} used the plugin {name!r}, which is no longer in use.")


def check_tools(run: RunState) -> None:
    """An open call must not be answered "no such tool" only because another process carries the session on."""
    briefed = run.log.last(Briefed)
    absent = {tool.name for tool in briefed.tools if not tool.owner} - run.tools.keys() if briefed else set()
    for call in run.log.branch.open_calls:
        if call.tool in absent:
            raise NeedsProgram(
                f"The tool {call.tool!r} exists only in the program that started session {run.session!r}. "
                "Any decision is recorded; resume the session from that program."
            )
