"""The five tasks of Pavlo et al., "A Comparison of Approaches to Large-Scale Data Analysis" (2009).

    python examples/pavlo.py DIRECTORY

DIRECTORY holds what `python -m perf --generate pavlo-grep` makes:

    records.txt      100-byte records
    rankings.csv     pageURL, pageRank, avgDuration
    uservisits.csv   sourceIP, destURL, visitDate, adRevenue, userAgent, countryCode, ...
    documents.txt    one HTML document on each line
"""

import re
import sys
from typing import Any

import flowmr as fm

Table = fm.Flow[dict[str, Any]]

LINK = re.compile(r'<a href="([^"]*)"')


def read_rankings(directory: str) -> Table:
    return fm.read_csv(f"{directory}/rankings.csv", types={"pageRank": int})


def read_visits(directory: str) -> Table:
    return fm.read_csv(f"{directory}/uservisits.csv", types={"adRevenue": float})


def grep(records: fm.Flow[str]) -> fm.Flow[str]:
    return records.filter(lambda record: "XYZ" in record)


def selection(rankings: Table) -> fm.Flow[tuple[str, int]]:
    return rankings.filter(lambda page: page["pageRank"] > 10).map(
        lambda page: (page["pageURL"], page["pageRank"])
    )


def revenue_by_address(visits: Table) -> fm.Flow[tuple[str, float]]:
    return visits.map(lambda visit: (visit["sourceIP"], visit["adRevenue"])).reduce_by_key(
        lambda a, b: a + b
    )


def revenue_by_prefix(visits: Table) -> fm.Flow[tuple[str, float]]:
    return visits.map(lambda visit: (visit["sourceIP"][:7], visit["adRevenue"])).reduce_by_key(
        lambda a, b: a + b
    )


def best_visitor(visits: Table, rankings: Table) -> list[tuple[str, float, float]]:
    """The address that earned the most in one week, its revenue, and its pages' mean rank."""
    week = visits.filter(lambda visit: "2000-01-15" <= visit["visitDate"] < "2000-01-22")
    return (
        week.map(lambda visit: (visit["destURL"], (visit["sourceIP"], visit["adRevenue"])))
        .join(rankings.map(lambda page: (page["pageURL"], page["pageRank"])))
        .values()
        .map(lambda pair: (pair[0][0], (pair[0][1], pair[1], 1)))
        .reduce_by_key(lambda a, b: (a[0] + b[0], a[1] + b[1], a[2] + b[2]))
        .map(lambda total: (total[0], total[1][0], total[1][1] / total[1][2]))
        .top(1, key=lambda visitor: visitor[1])
    )


def inlinks(documents: fm.Flow[str]) -> fm.Flow[tuple[str, int]]:
    """For each page, the number of documents that link to it."""
    return documents.flat_map(lambda document: set(LINK.findall(document))).frequencies()


if __name__ == "__main__":
    directory = sys.argv[1] if len(sys.argv) == 2 else sys.exit(__doc__)
    rankings, visits = read_rankings(directory), read_visits(directory)
    documents = fm.read_text(f"{directory}/documents.txt")
    print("matching records:", grep(fm.read_text(f"{directory}/records.txt")).count())
    print("high-ranking pages:", selection(rankings).count())
    print("best address:", *revenue_by_address(visits).top(1, key=lambda pair: pair[1]))
    print("best prefix:", *revenue_by_prefix(visits).top(1, key=lambda pair: pair[1]))
    print("best visitor of the week:", *best_visitor(visits, rankings))
    print("most linked page:", *inlinks(documents).top(1, key=lambda pair: pair[1]))
