"""A throwaway PostgreSQL server on loopback, for benchmarks and tests."""

import glob
import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# PostgreSQL refuses to run as root.
_USER_INSTEAD_OF_ROOT = "nobody"
# Stops the server when this process closes the shell's standard input, or is killed.
_WHEN_INPUT_ENDS = 'read _; "$0" stop --pgdata=data --mode=immediate --silent; rm -r data'


@contextmanager
def postgres_server() -> Iterator[str]:
    """Gives the connection string of a new, empty database."""
    user = _USER_INSTEAD_OF_ROOT if os.geteuid() == 0 else None
    # Not under TMPDIR, which that user may be unable to reach.
    with tempfile.TemporaryDirectory(prefix="flowmr-postgres-", dir="/tmp") as home:

        def run(program: str, *arguments: str) -> None:
            command = [_find(program), "--pgdata=data", *arguments]
            subprocess.run(command, cwd=home, user=user, check=True, stdout=subprocess.DEVNULL)

        password, port = secrets.token_hex(16), _free_port()
        Path(home, "password").write_text(password)
        for path in (home, f"{home}/password") if user else ():
            shutil.chown(path, user)
        login = "--username=flowmr", "--auth=scram-sha-256", "--pwfile=password"
        run("initdb", *login, "--encoding=UTF8", "--no-locale", "--no-sync")
        settings = f"-h 127.0.0.1 -p {port} -k '' -c fsync=off -c autovacuum=off"
        run("pg_ctl", "start", "--wait", "--log=log", f"--options={settings}")
        stopper = ["sh", "-c", _WHEN_INPUT_ENDS, _find("pg_ctl")]
        with subprocess.Popen(
            stopper, stdin=subprocess.PIPE, cwd=home, user=user, start_new_session=True
        ):
            yield f"host=127.0.0.1 port={port} dbname=postgres user=flowmr password={password}"


def _find(program: str) -> str:
    """Debian keeps the server's programs off PATH."""
    places = [*sorted(glob.glob("/usr/lib/postgresql/*/bin"), reverse=True), *os.get_exec_path()]
    if found := shutil.which(program, path=os.pathsep.join(places)):
        return found
    raise FileNotFoundError(f"{program} is missing. On Debian: apt-get install postgresql")


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
