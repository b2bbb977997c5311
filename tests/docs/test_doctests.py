"""The examples in docstrings and in the manual run, each page in an empty directory."""

import ast
import doctest
import re
from pathlib import Path

import pytest

from flowmr.config import precedence

ROOT = Path(__file__).parents[2]
PACKAGES = ["flowmr", "channels", "operators"]
DOCUMENTED = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def has_examples(path):
    return ">>> " in path.read_text()


def examples_in(text, name, path, line):
    return doctest.DocTestParser().get_doctest(
        text, {"__name__": "__main__"}, name, str(path), line
    )


def pages():
    for path in filter(has_examples, [*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/*.md"))]):
        # A fence would be read as the last line of the expected output.
        text = re.sub(r"(?m)^ *```.*$", "", path.read_text())
        yield examples_in(text, path.name, path, 0)


def docstrings():
    """Taken from the source, so that an example sees no name that it has not imported."""
    sources = {path.resolve() for folder in PACKAGES for path in (ROOT / folder).rglob("*.py")}
    for path in filter(has_examples, sorted(sources)):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, DOCUMENTED) and ">>> " in (text := ast.get_docstring(node) or ""):
                name = f"{path.relative_to(ROOT)}:{getattr(node, 'name', 'module')}"
                yield examples_in(text, name, path, node.body[0].lineno - 1)


@pytest.mark.parametrize("examples", [*pages(), *docstrings()], ids=lambda each: each.name)
def test_examples_give_what_they_show(examples, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(precedence, "_process", {})
    report = []
    results = doctest.DocTestRunner(verbose=False, optionflags=FLAGS).run(
        examples, out=report.append
    )
    if results.failed:
        pytest.fail("".join(report), pytrace=False)
