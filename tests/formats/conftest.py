import pytest


@pytest.fixture
def small_limit(monkeypatch):
    for module in "io.lines.segments", "io.lines.boundaries", "formats.csv.sniffing.sniffer":
        monkeypatch.setattr(f"flowmr.{module}.MAX_RECORD", 1 << 20)
