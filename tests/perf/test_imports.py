"""No test runs the benchmarks, so these catch a renaming that has left one behind."""

import ast
from pathlib import Path
from pkgutil import resolve_name

import pytest

PERF = Path(__file__).parents[2] / "perf"
FILES = [path for path in sorted(PERF.rglob("*.py")) if path.name != "__init__.py"]
# These import packages that only the benchmarks or the services install.
NEED_EXTRAS = ("flowmr.engines.ray", "perf.report")


@pytest.mark.parametrize("path", FILES, ids=lambda path: str(path.relative_to(PERF)))
def test_what_a_benchmark_imports_from_the_project_exists(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and node.module.startswith(("flowmr", "perf")):
            for name in (f"{node.module}.{alias.name}" for alias in node.names):
                if not name.startswith(NEED_EXTRAS):
                    resolve_name(name)
