"""The public surface is typed."""

import subprocess
import sys
from pathlib import Path

from harness_core import CoreSettings
from harness_core.contracts.settings import CoreOptions


def test_the_type_checker_accepts_right_use_and_rejects_wrong_use():
    program = Path(__file__).with_name("typed_program.py")
    command = [sys.executable, "-m", "mypy", "--strict", program]
    done = subprocess.run(command, cwd=program.parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_each_setting_of_the_kernel_is_a_typed_keyword():
    assert {*CoreOptions.__annotations__, "model", "store", "instructions", "api_key"} == set(CoreSettings.model_fields)
