import shlex
from pathlib import Path

import pytest

from flowmr.cli.streaming import main


class Client:
    """Runs `flowmr streaming` in an empty directory, from `in` to `out`."""

    def write(self, name, content):
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())

    def status(self, flags, *more):
        arguments = [*shlex.split(flags), *more]
        for flag, default in (("-input", "in"), ("-output", "out"), ("--parallelism", "2")):
            if flag not in arguments:
                arguments += [flag, default]
        return main(arguments)

    def parts(self, flags="", *more):
        assert self.status(flags, *more) == 0
        marker, *parts = sorted(Path("out").iterdir())
        assert (marker.name, marker.read_bytes()) == ("_SUCCESS", b"")
        assert [part.name for part in parts] == [f"part-{n:05}" for n in range(len(parts))]
        return [part.read_bytes() for part in parts]

    def lines(self, flags="", *more):
        return b"".join(self.parts(flags, *more)).decode().splitlines()


@pytest.fixture
def hadoop(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("flowmr.config.precedence._flags", {})
    return Client()
