"""A JVM with Hadoop's jars, which `make hadoop` puts in the virtual environment."""

import socket
import sys
from pathlib import Path

JARS = Path(sys.prefix) / "hadoop"


def class_path() -> str:
    jars = sorted(JARS.glob("*.jar"))
    assert jars, f"{JARS} holds no jars. Run `make hadoop`."
    return ":".join(map(str, jars))


def java_with_hadoop() -> list[str]:
    """The start of a command. More flags may follow, and then a class or a source file."""
    command = ["java", "-cp", class_path(), "-Djava.net.preferIPv4Stack=true"]
    # Hadoop looks up this machine's name. With this file, Java asks no name server.
    hosts = JARS / f"{socket.gethostname()}.hosts"
    if not hosts.exists():
        hosts.write_text(f"127.0.0.1 localhost {socket.gethostname()}\n")
    return [*command, f"-Djdk.net.hosts.file={hosts}"]
