"""Runs the tests' Java programs, with Hadoop's classes."""

from perf.hadoop import class_path, java_with_hadoop

__all__ = ["class_path", "java_command"]


def java_command(source, *arguments):
    """The command that compiles and runs one Java source file."""
    flags = [
        # These JVMs are short-lived, so the quick compiler and the simplest collector cost least.
        "-XX:TieredStopAtLevel=1",
        "-XX:+UseSerialGC",
        # WebHDFS's Jersey defines classes by reflection.
        "--add-opens=java.base/java.lang=ALL-UNNAMED",
    ]
    return [*java_with_hadoop(), *flags, str(source), *map(str, arguments)]
