"""Optional dependencies, imported on first use."""

import importlib
from typing import Any

from flowmr.errors import ConfigError


def require(module: str, extra: str) -> Any:
    """Import `module`, or say which extra installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ConfigError(
            f"this needs {module}, which cannot be imported ({error}). "
            f'Install it with: pip install "flowmr[{extra}]"'
        ) from error
