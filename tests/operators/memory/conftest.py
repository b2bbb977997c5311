import os

import pytest


@pytest.fixture
def short_reads_and_writes(monkeypatch):
    """One call moves at most 7 bytes, as on Linux it moves at most 2 GB."""
    read, write = os.pread, os.pwrite
    monkeypatch.setattr(os, "pread", lambda file, size, at: read(file, min(size, 7), at))
    monkeypatch.setattr(os, "pwrite", lambda file, data, at: write(file, data[:7], at))
