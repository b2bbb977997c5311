"""The file that `--report` writes."""

from __future__ import annotations

import json
import os
from dataclasses import asdict

from flowmr.errors import ConfigError, OutputError
from flowmr.insight.profile.run_profile import RunProfile
from flowmr.insight.report.page import page
from flowmr.working_directory import make_absolute


class ReportFile:
    """Made before the script runs, to reject a bad name early and resolve it before any chdir."""

    def __init__(self, name: str) -> None:
        self._path = make_absolute(name)
        self._render = {".json": _json, ".html": page}.get(os.path.splitext(name)[1].lower())
        if self._render is None:
            raise ConfigError(f"--report needs a name that ends in .json or .html, not {name!r}")
        directory = os.path.dirname(self._path)
        if not os.path.isdir(directory):
            raise ConfigError(f"--report {name}: there is no directory {directory}")
        existing = self._path if os.path.exists(self._path) else directory
        if os.path.isdir(self._path) or not os.access(existing, os.W_OK):
            raise ConfigError(f"--report {name}: no file can be written there")

    def write(self, command: list[str], profiles: list[RunProfile]) -> None:
        assert self._render
        text = self._render(command, profiles)
        try:
            with open(self._path, "w", encoding="utf-8", errors="backslashreplace") as file:
                file.write(text)
        except OSError as error:
            raise OutputError(f"cannot write the report {self._path}: {error.strerror}") from None


def _json(command: list[str], profiles: list[RunProfile]) -> str:
    runs = [
        {
            "action": profile.action,
            "error": profile.error,
            "options": asdict(profile.options),
            "plan": profile.plan,
            **profile.stats.to_dict(),
            "bottleneck": profile.bottleneck,
            "timeline": profile.timeline,
        }
        for profile in profiles
    ]
    return json.dumps({"command": command, "runs": runs}, indent=1) + "\n"
