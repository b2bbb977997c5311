"""Two installs of flowmr: a released commit, and the one that this interpreter imports.

To test against another release, add its commit to commits.txt. `make test-released` installs each.
The scripts in scripts/ run under both, so they use only public names and the checkpoint format.
"""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

import flowmr

HERE = Path(__file__).parent
COMMITS = (HERE / "commits.txt").read_text().split()


@dataclass(frozen=True)
class Install:
    name: str
    # The directory that holds the package.
    site: Path

    @property
    def environment(self):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("FLOWMR_")}
        # Unbuffered, `print` drops the rest of a long line if its write to the pipe is interrupted.
        inherited.pop("PYTHONUNBUFFERED", None)
        ours = {"PYTHONPATH": str(self.site), "INSTALL": self.name, "FLOWMR_PARALLELISM": "2"}
        return inherited | ours

    def python(self, *arguments, cwd, status=0):
        command = [sys.executable, *map(str, arguments)]
        done = subprocess.run(
            command, cwd=cwd, env=self.environment, capture_output=True, text=True, timeout=280
        )
        assert done.returncode == status, f"under the {self.name}:\n{done.stdout}{done.stderr}"
        return done.stdout

    def run(self, script, *arguments, cwd):
        """Run one of scripts/, and give the JSON on the last line of its output."""
        output = self.python(HERE / "scripts" / f"{script}.py", *arguments, cwd=cwd)
        return json.loads(output.splitlines()[-1])


@pytest.fixture(scope="session")
def tree():
    return Install("tree", Path(flowmr.__file__).parents[1])


@pytest.fixture(scope="session", params=COMMITS)
def release_home(request):
    """Holds `source`, the commit's files, and `site`, where they are installed."""
    home = Path(sys.prefix, "released", request.param)
    if not (home / "installed").exists():
        pytest.fail(f"{request.param} is not installed in {home}. Run `make test-released`.")
    return home


@pytest.fixture(scope="session")
def release(release_home, tree, tmp_path_factory):
    release = Install("release", release_home / "site")
    assert release.site.resolve() != tree.site.resolve()
    # An editable install would supply any module that is missing from the one on the path.
    for install in release, tree:
        files = install.run("loaded_modules", cwd=tmp_path_factory.mktemp("modules"))
        assert files
        assert [each for each in files if not each.startswith(f"{install.site}/flowmr/")] == []
    return release
