import json
import os
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import pytest

# Text that would act, in a page or on a terminal, if it were not kept as text.
MARKUP = "<script>document.title='ran'</script><img src=x>\"'&"
JOB = f"""
    def note(n):
        fm.increment({MARKUP!r})
        fm.increment("\\x1b[2J\\udc80")
        return n % 5, n
    note.__name__ = {MARKUP!r}
    pairs = fm.from_iterable(range(100)).map(note)
    print(pairs.group_by_key().map_values(len).sort_by().collect()[0])
    os.chdir("/")
    fm.from_iterable([{MARKUP!r}]).map(int).count()
"""


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), []
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text.append(data)


def test_json_and_stats_tell_of_every_action_even_one_that_fails(script, command):
    result = command("run", "--stats", "--report", "run.json", "--buffer", "9", script(JOB), "x")
    assert (result.returncode, result.stdout) == (1, "(0, 20)\n")
    report = json.loads(Path("run.json").read_text())
    good, bad = report["runs"]
    assert report["command"] == ["job.py", "x"]
    assert (good["action"], good["error"], good["options"]["buffer"]) == ("collect()", None, 9)
    assert good["counters"][MARKUP] == 100
    assert good["timeline"][-1]["memory_bytes"] > 1 << 20
    assert "StepError" in bad["error"]
    assert "collect() took" in result.stderr and "count() failed after" in result.stderr
    assert all(word in result.stderr for word in ("reducer 1", "starved", "skew", r"\x1b[2J"))
    assert "\x1b" not in result.stderr


def test_the_page_loads_nothing_and_keeps_users_text_as_text(script, command):
    command("run", "--report", "run.html", script(JOB), MARKUP)
    page = Page(Path("run.html").read_text())
    assert not {"script", "img", "link"} & set(page.tags)
    assert not {"src", "href"} & page.attributes
    assert page.tags.count("svg") == 8
    assert {MARKUP, "chunk_size", "reducer × 2", "Channel fill"} <= set(page.text)


@pytest.mark.services
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_a_browser_makes_the_same_of_the_page(script, command, tmp_path):
    command("run", "--report", "run.html", script(JOB))
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync --dump-dom"
    flags += " --disable-background-networking --disable-component-update"
    flags += " --no-sandbox" if os.geteuid() == 0 else ""
    words = [*flags.split(), f"--user-data-dir={tmp_path}/profile", f"file://{tmp_path}/run.html"]
    shown = Page(subprocess.run(["chromium", *words], capture_output=True, text=True).stdout)
    assert "flowmr run job.py" in shown.text and MARKUP in shown.text
    assert shown.tags.count("svg") == 8 and "script" not in shown.tags
