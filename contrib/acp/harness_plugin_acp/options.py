"""The pickers that an editor shows for a session."""

from acp import schema

from harness_core import printable

MODE, MODEL = "mode", "model"


def config_options(
    modes: schema.SessionModeState | None, mode: str, models: list[str], model: str
) -> list[schema.SessionConfigOptionSelect]:
    """The pickers for the model and the mode. An editor that gets these ignores the protocol's older mode field."""
    names = [schema.SessionConfigSelectOption(value=name, name=printable(name)) for name in sorted({*models, model})]
    options = [
        schema.SessionConfigOptionSelect(id=MODEL, name="Model", category=MODEL, current_value=model, options=names)
    ]
    if modes:
        names = [
            schema.SessionConfigSelectOption(value=each.id, name=each.name, description=each.description)
            for each in modes.available_modes
        ]
        options.insert(
            0, schema.SessionConfigOptionSelect(id=MODE, name="Mode", category=MODE, current_value=mode, options=names)
        )
    return options
