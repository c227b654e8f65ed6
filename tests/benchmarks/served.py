"""The agent that `interfaces.py` has `harness serve` serve."""

from harness_core import Harness


def make():
    return Harness(workspace=".", approver=lambda request: True)
