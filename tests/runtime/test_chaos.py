import subprocess
import sys

import pytest
from support.crashes import TESTS


@pytest.mark.services
@pytest.mark.timeout(600)
def test_random_kills_change_no_result():
    command = [sys.executable, "-m", "perf.chaos", "--kills", "25"]
    done = subprocess.run(command, cwd=TESTS.parent, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
