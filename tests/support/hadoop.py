"""Hadoop's own jars, which `make hadoop` puts in the virtual environment."""

import socket
import sys
from pathlib import Path

JARS = Path(sys.prefix) / "hadoop"


def class_path():
    jars = sorted(JARS.glob("*.jar"))
    assert jars, f"{JARS} holds no jars. Run `make hadoop`."
    return ":".join(map(str, jars))


def java_command(source, *arguments):
    """The command that compiles and runs one Java source file, with Hadoop's classes."""
    jars = class_path()
    flags = [
        # These JVMs are short-lived, so the quick compiler and the simplest collector cost least.
        "-XX:TieredStopAtLevel=1",
        "-XX:+UseSerialGC",
        # WebHDFS's Jersey defines classes by reflection.
        "--add-opens=java.base/java.lang=ALL-UNNAMED",
        "-Djava.net.preferIPv4Stack=true",
        f"-Djdk.net.hosts.file={_hosts_file()}",
    ]
    return ["java", *flags, "-cp", jars, str(source), *map(str, arguments)]


def _hosts_file():
    """Hadoop looks up this machine's name. With this file, Java asks no name server."""
    path = JARS / f"{socket.gethostname()}.hosts"
    if not path.exists():
        path.write_text(f"127.0.0.1 localhost {socket.gethostname()}\n")
    return path
