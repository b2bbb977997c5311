from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def put(tmp_path, monkeypatch):
    """Writes a file in a scratch directory, which is the current one, and gives its name."""
    monkeypatch.chdir(tmp_path)

    def write(name, content):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    return write


@pytest.fixture
def small_limit(monkeypatch):
    for module in "blocks", "slicers", "csv_header":
        monkeypatch.setattr(f"flowmr.formats.{module}.MAX_RECORD", 1 << 20)
