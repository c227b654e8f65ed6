"""The operating system's errors, in words that tell the model what to do next."""

from collections.abc import Iterator
from contextlib import contextmanager

from harness_core import ToolError
from harness_plugin_files.locating import hint
from harness_plugin_files.rules import Rules


@contextmanager
def explained(path: str, rules: Rules) -> Iterator[None]:
    """Turn an `OSError` about a path into a `ToolError`."""
    try:
        yield
    except FileNotFoundError as error:
        raise ToolError(f"{rules.relative(path)} does not exist. {hint(path, rules.workspace)}") from error
    except OSError as error:
        raise ToolError(f"{rules.relative(path)}: {error.strerror}. Nothing was changed.") from error
