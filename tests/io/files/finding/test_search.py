import os
import zipfile
from pathlib import Path

import fsspec
import pytest
from support.file_trees import check_listings, expect, make_patterns, make_tree

import flowmr as fm
from flowmr.io.files.paths import Paths
from flowmr.io.follow.watcher import Watcher, would_match

pytestmark = pytest.mark.usefixtures("put")


@pytest.fixture(autouse=True)
def inline():
    with fm.options(engine="inline"):
        yield


def names(paths):
    return [file.name for file in Paths.of(paths).expand()]


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_every_file_system_finds_what_the_rule_says(put, tmp_path, seed):
    tree, memory = make_tree(seed), fsspec.filesystem("memory")
    sample = {os.path.basename(path): path for path in tree}.values()
    with zipfile.ZipFile("all.zip", "w") as archive:
        for path, content in tree.items():
            put(f"top/{path}", content)
            archive.writestr(path, content)
            memory.pipe_file(f"/tree-{seed}/{path}", content)
    for template in (
        *("top/{}", f"file://{tmp_path}/top/{{}}", f"memory://tree-{seed}/{{}}"),
        f"zip://{{}}::{tmp_path}/all.zip",
    ):
        check_listings(tree, seed, 40, template)
        found = fm.read_files([template.format(path) for path in sample]).collect()
        assert [content for _, content in found] == [tree[path] for path in sample]
    memory.store.clear()


def test_follow_finds_the_same_files_and_knows_which_it_would_find(put, tmp_path):
    tree = make_tree(2)
    for path, content in tree.items():
        put(path, content)
    for pattern in make_patterns(tree, 2, 30):
        watcher = Watcher(paths := Paths.of(pattern))
        watcher.scan()
        watcher.close()
        expected = expect(tree, pattern)
        assert [tail.path for tail in watcher.tails] == [f"{tmp_path}/{p}" for p in expected]
        assert {path for path in tree if would_match(paths, path)} == set(expected)


def test_a_marker_is_read_only_by_a_pattern_that_asks_for_it(put):
    for name in "part-0", "_notes.csv", "_SUCCESS", "_committed_7", ".part-0.crc", "_temporary/0":
        put(f"out/{name}", "")
    assert names("out/*") == names("out/**") == ["out/_notes.csv", "out/part-0"]
    assert names("out") == names("*/") == ["out/part-0"]
    assert names("*/_SUCCESS") == names("out/_SUCCESS") == ["out/_SUCCESS"]
    assert names("out/_committed_*") == ["out/_committed_7"]
    assert names("out/.*.crc") == ["out/.part-0.crc"]
    assert names("out/_temporary") == names("out/_temporary/*") == ["out/_temporary/0"]


def test_a_glob_over_an_output_with_no_parts_is_empty_and_a_mistyped_one_is_not(put):
    put("out/_SUCCESS", "")
    assert names("out/*") == []
    with pytest.raises(fm.InputError, match="no file matches"):
        names("out/*.cvs")


def test_links_are_followed_but_not_round_a_loop(put, tmp_path):
    put("d/sub/a", "")
    put("elsewhere/b", "")
    os.symlink("..", "d/sub/loop")
    os.symlink("../elsewhere", "d/link")
    os.symlink("itself", "d/itself")
    for root in "", f"file://{tmp_path}/":
        assert names(f"{root}d/**/[ab]") == [f"{root}d/link/b", f"{root}d/sub/a"]


def test_a_file_url_may_be_escaped(put):
    assert fm.read_text(Path(put("a b#.txt", "one")).absolute().as_uri()).collect() == ["one"]


def test_a_denied_directory_is_an_error_unless_it_is_only_searched(put, monkeypatch):
    put("d/open/a.txt", "one\n")
    put("d/shut/a.txt", "two\n")
    scandir = os.scandir

    def deny(path):
        if str(path).endswith("shut"):
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", deny)
    for pattern in "d", "d/*", "d/**", "d/shut/*":
        with pytest.raises(fm.InputError, match=r"d/shut: .*Permission denied"):
            names(pattern)
    for pattern in "d/*/*.txt", "d/**/a.txt":
        with pytest.warns(RuntimeWarning, match="no permission to search d/shut"):
            assert names(pattern) == ["d/open/a.txt"]
    with pytest.raises(fm.InputError, match=r"no file matches, and .* d/shut"):
        names("d/*/*.csv")
    with pytest.warns(RuntimeWarning, match="d/shut"):
        assert fm.follow("d").take(1) == ["one"]


@pytest.mark.parametrize("root", ["lake/", "memory://underscores/"])
def test_partitions_whose_names_begin_with_an_underscore_are_read_and_replaced(root):
    rows = [{"_day": 1, "n": 1}, {"_day": 2, "n": 2}]
    fm.from_iterable(rows).write_parquet(root, partition_by="_day")
    assert fm.read_parquet(root).collect() == rows
    system, top = fsspec.core.url_to_fs(root)
    for day in 1, 2:  # As Spark names them.
        system.mv(f"{top}/%5Fday={day}", f"{top}/_day={day}", recursive=True)
    assert fm.read_parquet(root).collect() == fm.read_parquet(f"{root}*").collect() == rows
    fm.from_iterable(rows[:1]).write_parquet(root, partition_by="_day")
    assert fm.read_parquet(root).collect() == rows[:1]


def test_parts_that_a_writer_is_replacing_are_refused_by_any_pattern(put):
    put("lake/run=1/_INCOMPLETE", "")
    put("lake/run=1/day=1/part-00000.csv", "")
    for pattern in "lake", "lake/*/*/*.csv", "*/*/day=1/part*", "lake/run=1/day=1/part-00000.csv":
        with pytest.raises(fm.InputError, match="lake/run=1: a writer has not finished"):
            names(pattern)
