"""Programs that were written for a release run on the working tree."""

import shutil

import pytest

pytestmark = [pytest.mark.released, pytest.mark.timeout(300)]

EXAMPLE_TESTS = ["tests/examples/test_examples.py", "tests/streams/test_stream_examples.py"]


def test_the_releases_examples_pass_the_releases_tests(release_home, tree, tmp_path):
    """The release's files are laid out as in its checkout, around the working tree's package."""
    source = release_home / "source"
    for folder in "examples", "perf", "tests":
        shutil.copytree(source / folder, tmp_path / folder)
    shutil.copy(source / "pyproject.toml", tmp_path)
    (tmp_path / "flowmr").symlink_to(tree.site / "flowmr")
    tests = [each for each in EXAMPLE_TESTS if (source / each).exists()]
    text = "".join((source / each).read_text() for each in tests)
    assert [p.name for p in source.glob("examples/*.py") if f'"{p.stem}"' not in text] == []
    tree.python("-m", "pytest", "--quiet", f"--basetemp={tmp_path}/scratch", *tests, cwd=tmp_path)


def test_the_releases_manual_gives_what_it_shows(release_home, tree, tmp_path_factory, subtests):
    source = release_home / "source"
    pages = [source / "README.md", *sorted(source.glob("docs/*.md"))]
    pages = [page for page in pages if ">>> " in page.read_text()]
    assert pages
    for page in pages:
        with subtests.test(page.name):
            results = tree.run("manual", page, cwd=tmp_path_factory.mktemp(page.stem))
            assert results["attempted"]
            assert not results["failures"], results["failures"]


@pytest.fixture(scope="module")
def surfaces(release, tree, tmp_path_factory):
    directory = tmp_path_factory.mktemp("names")
    return [install.run("public_names", cwd=directory) for install in (release, tree)]


def test_public_names_keep_their_parameters_and_defaults(surfaces):
    """A parameter may be added if it is optional and moves no positional one."""
    old, new = (each["names"] for each in surfaces)
    assert {"fm.read_csv", "Flow.join", "Flow.aio.collect", "Stats.counters"} <= old.keys()
    assert sorted(old.keys() - new.keys()) == []
    for name, was in old.items():
        known = {each["name"] for each in was["parameters"]}
        kept = [each for each in new[name]["parameters"] if each["name"] in known]
        added = [each for each in new[name]["parameters"] if each["name"] not in known]
        assert (positional(kept), by_name(kept)) == (
            positional(was["parameters"]),
            by_name(was["parameters"]),
        ), name
        assert positional(new[name]["parameters"])[: len(positional(kept))] == positional(kept), (
            name
        )
        assert all(each["default"] or each["kind"].startswith("VAR_") for each in added), name
        assert new[name]["async"] == was["async"], name


def positional(parameters):
    return [each for each in parameters if "POSITIONAL" in each["kind"]]


def by_name(parameters):
    return {each["name"]: each for each in parameters}


def test_commands_keep_their_flags(surfaces):
    old, new = (each["flags"] for each in surfaces)
    assert {"--stats", "--no-native", "--chunk-size"} <= set(old["run"])
    assert {"-mapper", "-cacheFile"} <= set(old["streaming"])
    assert [(name, flag) for name in old for flag in old[name] if flag not in new[name]] == []
