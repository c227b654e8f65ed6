"""Layer 8: the `harness` command."""

from harness_core.command.cli import main

__all__ = ["main"]
