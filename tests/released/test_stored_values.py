"""Pickles and output directories that a release made give the same under the working tree."""

import pytest

from flowmr import renamed

pytestmark = [pytest.mark.released, pytest.mark.timeout(300)]


@pytest.fixture(scope="module")
def stored(release, tmp_path_factory):
    """The directory that the release has filled, and the names of the release's modules."""
    directory = tmp_path_factory.mktemp("stored")
    return directory, release.run("stored_values", "save", cwd=directory)["modules"]


@pytest.fixture(scope="module")
def both(release, tree, stored):
    return [install.run("stored_values", "load", cwd=stored[0]) for install in (release, tree)]


def test_users_pickles_load_and_work(both, subtests):
    old, new = (each["pickles"] for each in both)
    assert old["function"] == [[7, 10, 13], {"scaled": 3}]
    assert old["job subclass"] == [[[0, 0], [1, 2], [2, 4]], {"doubled": 3}]
    assert old["window"][0] == ["(Window(start=0, end=60), 2)"]
    assert old["stats"]["counters"] == {"a": 2, "b": 1}
    assert "read_csv" in old["public names"] and "join" in old["verbs"]
    for name in old:
        with subtests.test(name):
            assert keep_released_keys(new[name], old[name]) == old[name]


def keep_released_keys(new, old):
    """A later release may add keys to `Stats`, and to its stages."""
    if not isinstance(old, dict):
        return new
    stages = zip(new["stages"], old["stages"], strict=True)
    kept = {key: new[key] for key in old}
    return kept | {"stages": [{key: now[key] for key in was} for now, was in stages]}


def test_output_directories_keep_their_rows_and_partition_types(both, subtests):
    old, new = (each["outputs"] for each in both)
    for column in "int", "digits", "float", "bool", "date", "decimal":
        assert old[f"parquet-{column}"] == old["parquet"], "the release lost a type itself"
    for name, rows in old.items():
        with subtests.test(name):
            assert new[name] == rows != []


def test_every_module_of_the_release_is_listed_as_released(stored):
    """But for the extension, which has to stay where it is, and must never have a stand-in."""
    assert set(stored[1]) - set(renamed.list_released_modules()) == {"flowmr.kernels._native"}
