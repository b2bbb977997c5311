"""Print the requests, errors and bytes of a web site's ten heaviest pages.

    python examples/access_log.py access.log access.log.*.gz

The logs are in the common or the combined format of Apache and nginx:

    10.0.0.7 - - [03/Mar/2025:10:15:32 +0000] "GET /docs?page=2 HTTP/1.1" 200 5120 "-" "curl/8.5"
"""

import sys

import flowmr as fm

Traffic = tuple[int, int, int]  # requests, errors, bytes


def parse(line: str) -> tuple[str, Traffic]:
    quoted = line.split('"')
    url = quoted[1].split(" ")[1]
    page = url.partition("?")[0]
    status, size = quoted[2].split()
    failed = 1 if int(status) >= 400 else 0
    sent = 0 if size == "-" else int(size)
    return page, (1, failed, sent)


def traffic_by_page(lines: fm.Flow[str]) -> fm.Flow[tuple[str, Traffic]]:
    # Real logs hold a few broken requests. Those are skipped, counted and warned of.
    return lines.map(parse, on_error="skip").reduce_by_key(
        lambda a, b: (a[0] + b[0], a[1] + b[1], a[2] + b[2])
    )


if __name__ == "__main__":
    traffic = traffic_by_page(fm.read_text(sys.argv[1:] or sys.exit(__doc__)))
    heaviest = traffic.top(10, key=lambda pair: pair[1][2])
    print(f"{'requests':>10} {'errors':>10} {'bytes':>16}  page")
    for page, (requests, errors, sent) in heaviest:
        print(f"{requests:>10,} {errors:>10,} {sent:>16,}  {page}")
