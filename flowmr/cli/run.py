"""`flowmr run`."""

from flowmr.cli.script import parse, script_parser

_EXAMPLES = """\
  flowmr run --parallelism 4 --memory 2GB wordcount.py books/
  flowmr run --engine inline wordcount.py books/"""


def main(arguments: list[str]) -> int:
    parser = script_parser("run", "Run a script as python would, under these options.", _EXAMPLES)
    script, _ = parse(parser, arguments)
    script.run()
    return 0
