"""A throwaway MariaDB server, which listens on a Unix socket alone."""

import getpass
import os
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def mariadb_server():
    """Gives the path of its socket. It has the empty database `test`, and asks for no password."""
    program = shutil.which("mariadbd", path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin"]))
    if not program:
        raise FileNotFoundError(
            "mariadbd is missing. On Debian: apt-get install mariadb-server-core"
        )
    # Not under TMPDIR, which may be too long for a socket's path.
    with tempfile.TemporaryDirectory(prefix="flowmr-mariadb-", dir="/tmp") as home:
        socket, log = Path(home, "socket"), Path(home, "log")
        Path(home, "test").mkdir()
        command = [
            program,
            "--no-defaults",
            "--skip-networking",
            "--skip-grant-tables",
            "--innodb-log-file-size=8M",
            "--character-set-server=utf8mb4",
            f"--user={getpass.getuser()}",
            f"--datadir={home}",
            f"--socket={socket}",
            f"--log-error={log}",
        ]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as server:
            try:
                while not socket.exists():
                    assert server.poll() is None, log.read_text()
                    time.sleep(0.05)
                yield str(socket)
            finally:
                server.kill()
