"""Hadoop's own jars, which `make hadoop` puts in the virtual environment."""

import sys
from pathlib import Path

JARS = Path(sys.prefix) / "hadoop"


def class_path():
    jars = sorted(JARS.glob("*.jar"))
    assert jars, f"{JARS} holds no jars. Run `make hadoop`."
    return ":".join(map(str, jars))


def java_command(source, *arguments):
    """The command that compiles and runs one Java source file, with Hadoop's classes."""
    # These JVMs are short-lived, so the quick compiler and the simplest collector cost least.
    flags = "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Djava.net.preferIPv4Stack=true"
    return ["java", *flags, "-cp", class_path(), str(source), *map(str, arguments)]
