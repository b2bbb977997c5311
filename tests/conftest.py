"""What every test needs, however pytest was started."""

import faulthandler
import os
import signal
from pathlib import Path

import pytest

_CLEAN_UP_SECONDS = 30
_TERMINAL = pytest.StashKey()

# A shell starts a background job with Ctrl-C ignored, which the tests' own jobs would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Most tests have small inputs, but are about the workers. Naming the engine ensures that they run.
os.environ.setdefault("FLOWMR_ENGINE", "local")


def pytest_configure(config):
    # Output is not being captured at this moment.
    config.stash[_TERMINAL] = os.dup(2)


def pytest_timeout_set_timer(item, settings):
    """A timeout is raised once, and clean-up may then hang too. If so, show where, and exit."""
    seconds = settings.timeout + _CLEAN_UP_SECONDS
    faulthandler.dump_traceback_later(seconds, exit=True, file=item.config.stash[_TERMINAL])


def pytest_timeout_cancel_timer(item):
    faulthandler.cancel_dump_traceback_later()


@pytest.fixture
def put(tmp_path, monkeypatch):
    """Writes a file in a scratch directory, which is the current one, and gives its name."""
    monkeypatch.chdir(tmp_path)

    def write(name, content):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    return write
