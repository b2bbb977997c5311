"""Runs the examples of one page of the manual, and prints how many there were and what failed."""

import doctest
import json
import re
import sys
from pathlib import Path

FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def is_subsequence(wanted, found):
    rest = iter(found)
    return all(each in rest for each in wanted)


class Checker(doctest.OutputChecker):
    """A later release may add keys to `Stats` and lines to a plan. Nothing else may differ."""

    source = ""

    def check_output(self, want, got, flags):
        if super().check_output(want, got, flags):
            return True
        if re.fullmatch(r"list\(\S+\.to_dict\(\)\)\s*", self.source):
            return is_subsequence(re.findall(r"'\w+'", want), re.findall(r"'\w+'", got))
        if re.fullmatch(r"print\(.+\.explain\(\)\)\s*", self.source, re.DOTALL):
            return is_subsequence(want.splitlines(), got.splitlines())
        return False


class Runner(doctest.DocTestRunner):
    def __init__(self):
        self.checker = Checker()
        super().__init__(self.checker, verbose=False, optionflags=FLAGS)

    def report_start(self, out, test, example):
        self.checker.source = example.source


if __name__ == "__main__":
    page = Path(sys.argv[1])
    # A fence would be read as the last line of the expected output.
    text = re.sub(r"(?m)^ *```.*$", "", page.read_text())
    test = doctest.DocTestParser().get_doctest(text, {"__name__": "__main__"}, page.name, "", 0)
    report = []
    results = Runner().run(test, out=report.append)
    print(json.dumps({"attempted": results.attempted, "failures": "".join(report)}))
