import threading
import traceback
from pathlib import Path

import fsspec
import pytest
from fsspec.implementations.local import LocalFileSystem

import flowmr as fm
from flowmr.io.files.filesystems import find_filesystem
from flowmr.io.files.paths import Paths
from flowmr.io.files.storage_options import StorageOptions

pytestmark = pytest.mark.usefixtures("put")


class Vault(LocalFileSystem):
    """The local disk, behind a token."""

    protocol = "vault"

    def __init__(self, token, **settings):
        if not token.startswith("valid-"):
            raise ValueError(f"malformed token {token!r}")
        super().__init__(auto_mkdir=True, **settings)

    @classmethod
    def _strip_protocol(cls, path):
        return LocalFileSystem._strip_protocol(str(path).removeprefix("vault://"))


@pytest.fixture
def vault(tmp_path):
    fsspec.register_implementation("vault", Vault, clobber=True)
    with fm.options(engine="inline"):
        yield f"vault://{tmp_path}"


@pytest.mark.parametrize("kind", ["text", "csv", "jsonl", "parquet"])
def test_every_reader_and_writer_passes_them_on(vault, kind):
    options, records = {"token": "valid-1"}, ["a"] if kind == "text" else [{"n": "1"}]
    for url in f"{vault}/file", f"{vault}/parts/":
        getattr(fm.from_iterable(records), f"write_{kind}")(url, storage_options=options)
        assert getattr(fm, f"read_{kind}")(url, storage_options=options).collect() == records
        assert fm.read_files(url, storage_options=options).count() == 1


def test_a_checkpoint_holds_no_secret_and_resumes_with_a_new_one(put, vault, monkeypatch):
    monkeypatch.setattr("flowmr.runtime.checkpoint.epochs.SHORTEST_SECONDS", 0)
    put("in.txt", "".join(f"{n}\n" for n in range(3000)))

    def check(line):
        if line == "2900" and not Path("mended").exists():
            raise RuntimeError("stop")
        return line

    def run(token):
        flow = fm.read_text(f"{vault}/in.txt", storage_options={"token": token}).map(check)
        assert "valid-" not in flow.explain() + repr(flow)
        with fm.options(checkpoint="saved", chunk_size="1KB"):
            return flow.write_text(f"{vault}/out/", storage_options={"token": token})

    with pytest.raises(fm.StepError):
        run("valid-old")
    saved = [path.read_bytes() for path in Path("saved").rglob("*") if path.is_file()]
    assert saved and b"valid-" not in b"".join(saved)
    put("mended", "")
    assert run("valid-new") == 3000
    assert fm.read_text("out").collect() == [str(n) for n in range(3000)]


def test_an_error_quotes_no_secret(vault):
    options = {"token": "hunter" + "2" * 6}
    url = f"{vault.replace('://', '://ann:' + options['token'] + '@')}/a"
    for action in (
        lambda: fm.read_text(f"{vault}/a", storage_options=options).count(),
        lambda: fm.from_iterable("a").write_text(f"{vault}/a", storage_options=options),
        lambda: fm.read_text(url).count(),
        lambda: fm.from_iterable("a").write_text(url),
    ):
        with pytest.raises(fm.ConfigError, match="cannot be reached") as caught:
            action()
        assert "hunter2" not in "".join(traceback.format_exception(caught.value))
    assert "hunter2" not in repr(Paths.of("a", options))


def test_options_that_look_alike_do_not_share_a_file_system(vault):
    class Masked(str):
        def __repr__(self):
            return "***"

    first, again, second = (
        find_filesystem(vault, StorageOptions.of({"token": Masked(token)}))[0]
        for token in ("valid-1", "valid-1", "valid-2")
    )
    assert first is again
    assert first is not second


def test_they_are_copied_at_the_call_and_ignored_for_a_local_path(put, vault):
    options = {"token": "valid-1"}
    flow = fm.read_text([put("a.txt", "one"), f"{vault}/a.txt"], storage_options=options)
    options["token"] = "changed"
    assert flow.write_text("b.txt", storage_options=options) == 2


@pytest.mark.parametrize("options", ["hunter2", [("key", "hunter2")], {1: "hunter2"}, True])
def test_what_is_no_dict_of_options_is_refused_at_the_call(options):
    for call in fm.read_text, fm.read_parquet, fm.follow, fm.from_iterable("a").write_text:
        with pytest.raises(fm.ConfigError, match="storage_options must be a dict") as caught:
            call("a", storage_options=options)
        assert "hunter2" not in str(caught.value)


def test_options_that_cannot_reach_a_worker_are_refused_at_the_call():
    with pytest.raises(fm.ConfigError, match="cannot be pickled"):
        fm.read_text("s3://bucket/a", storage_options={"session": threading.Lock()})
