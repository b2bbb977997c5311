"""The working directory, which may have been deleted. Then only relative paths are an error."""

import os

from flowmr.errors import ConfigError


def find_working_directory() -> str | None:
    try:
        return os.getcwd()
    except FileNotFoundError:
        return None


def enter_working_directory(directory: str | None) -> None:
    """In a worker. If the caller's is gone, a relative path must not reach an earlier run's."""
    try:
        os.chdir(directory or "")
    except OSError:
        if directory is None or directory != find_working_directory():
            import tempfile

            with tempfile.TemporaryDirectory() as deleted:
                os.chdir(deleted)


def find_base_directory(*paths: str) -> str:
    """The directory that these local paths start from."""
    if directory := find_working_directory():
        return directory
    for path in paths:
        if not os.path.isabs(os.path.expanduser(path)):
            raise ConfigError(
                f"{path} is relative to the working directory, which has been deleted. "
                "Give an absolute path, or change to a directory that exists."
            )
    return os.sep


def make_absolute(path: str) -> str:
    """It keeps any `..`, which means something else after a symbolic link."""
    return os.path.join(find_base_directory(path), os.path.expanduser(path))
