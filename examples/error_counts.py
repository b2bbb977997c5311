"""Print each service's errors for each minute, from finished logs or from live ones.

    python examples/error_counts.py logs/
    python examples/error_counts.py --follow logs/

The lines look like this:

    2026-03-01T10:15:32Z ERROR checkout the card was declined
"""

import sys
from datetime import datetime, timedelta

import flowmr as fm

Entry = tuple[datetime, str]  # when, and the level


def parse(line: str) -> tuple[str, Entry]:
    stamp, level, service, _ = line.split(" ", 3)
    return service, (datetime.fromisoformat(stamp), level)


def errors_by_minute(lines: fm.Flow[str]) -> fm.Flow[tuple[tuple[str, fm.Window], int]]:
    return (
        lines.map(parse, on_error="skip")
        .window(timedelta(minutes=1), time=lambda entry: entry[0], lateness=timedelta(seconds=10))
        # The filter comes after the window, so that every line helps to close a minute.
        .filter(lambda pair: pair[1][1] == "ERROR")
        .count_by_key()
    )


if __name__ == "__main__":
    paths = [each for each in sys.argv[1:] if each != "--follow"] or sys.exit(__doc__)
    lines = fm.follow(paths) if "--follow" in sys.argv else fm.read_text(paths)
    for (service, minute), errors in errors_by_minute(lines):
        print(f"{minute.start:%Y-%m-%dT%H:%M} {service} {errors}", flush=True)
