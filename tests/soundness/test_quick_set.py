"""The first few seeds. `make fuzz` runs thousands."""

import subprocess
import sys

from tests.support.commands import ROOT
from tests.support.null_host import require_runtime


def test_a_named_kernel_is_the_injected_one():
    require_runtime()
    command = sys.executable, "-m", "tests.soundness", "--count", "16"

    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)

    assert result.returncode == 0, result.stdout + result.stderr
