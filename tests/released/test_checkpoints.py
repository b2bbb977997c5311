"""The working tree goes on from a release's checkpoints, and repeats nothing that they saved."""

from collections import Counter

import pytest

pytestmark = [pytest.mark.released, pytest.mark.timeout(300)]

BY_RELEASE, BY_TREE = "calls under the release", "calls under the tree"


def test_bounded_jobs_go_on_from_their_last_epoch(release, tree, tmp_path, subtests):
    undisturbed = release.run("bounded_jobs", "cut", cwd=tmp_path)
    resumed = tree.run("bounded_jobs", "resume", cwd=tmp_path)
    assert undisturbed
    for name, whole in undisturbed.items():
        with subtests.test(name):
            outcome, saved = resumed[name], whole["saved"]
            assert "error" not in whole, whole["error"]
            assert 0 < saved.get("gate", 0) < whole["counters"]["gate"], "it was not cut short"
            assert "error" not in outcome, outcome["error"]
            remaining = whole["calls"] - saved[BY_RELEASE]
            assert outcome["calls"] == remaining
            calls = {BY_RELEASE: saved[BY_RELEASE], BY_TREE: remaining}
            assert outcome["counters"] == whole["counters"] | calls
            for key in "result", "skipped", "dead letters":
                assert outcome[key] == whole[key], key
            assert outcome["left"] == []


def test_followed_logs_keep_their_open_windows_and_states(release, tree, tmp_path, subtests):
    first = [f"{second} {'abc'[second % 3]}" for second in range(100)]
    # Its first line is late only if the watermark was saved.
    second = ["5 a", *(f"{second} {'abc'[second % 3]}" for second in range(100, 200))]

    def catch_up(directory, install, lines):
        directory.mkdir(exist_ok=True)
        with (directory / "app.log").open("a") as log:
            log.writelines(f"{line}\n" for line in lines)
        return install.run("followed_logs", cwd=directory)

    before = catch_up(tmp_path / "upgraded", release, first)
    after = catch_up(tmp_path / "upgraded", tree, second)
    catch_up(tmp_path / "kept", release, first)
    expected = catch_up(tmp_path / "kept", release, second)

    def counts(*starts):
        windows = [f"Window(start={start}, end={start + 60})" for start in starts]
        return sorted(f"(('{name}', {window}), 20)" for name in "abc" for window in windows)

    assert before["counts"]["records"] == counts(0)
    assert after["counts"]["records"] == counts(0, 60, 120)
    assert after["counts"]["late"] == 1
    assert "('b', 67)" in after["state"]["records"]
    calls = (tmp_path / "upgraded" / "calls-tree").read_text().splitlines()
    assert Counter(calls) == dict.fromkeys(second, len(after))
    for name in expected:
        with subtests.test(name):
            assert after[name] == expected[name]


@pytest.mark.parametrize(
    "flags",
    [
        [],
        [
            "-D",
            "mapred.output.key.comparator.class=KeyFieldBasedComparator",
            "-D",
            "mapred.text.key.comparator.options=-k1,1",
        ],
    ],
    ids=["whole keys", "key fields"],
)
def test_a_streaming_job_goes_on_from_its_map_tasks(release, tree, tmp_path, flags):
    lines = [f"{n % 7}\t{n}" for n in range(40)]
    (tmp_path / "in").mkdir()
    for n in range(4):
        (tmp_path / "in" / f"{n}.txt").write_text("".join(f"{line}\n" for line in lines[n::4]))
    # Epochs are a second apart at least, so the release's map tasks take that long.
    mapper = "sh -c 'test -e ready || sleep 0.6; tee -a seen-$INSTALL'"
    command = [
        "-m",
        "flowmr",
        "streaming",
        "--checkpoint",
        "progress",
        "--parallelism",
        "1",
        *flags,
    ]
    command += ["-input", "in", "-output", "out", "-mapper", mapper]
    command += ["-reducer", "sh -c 'test -e ready && cat'"]
    release.python(*command, cwd=tmp_path, status=1)
    (tmp_path / "ready").touch()
    (tmp_path / "seen-tree").touch()
    tree.python(*command, cwd=tmp_path)
    output = (tmp_path / "out" / "part-00000").read_text().splitlines()
    assert sorted(output) == sorted(lines)
    assert [line[0] for line in output] == sorted(line[0] for line in lines)
    assert len((tmp_path / "seen-tree").read_text().splitlines()) < len(lines)
