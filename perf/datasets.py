"""The seeded inputs. The same scale gives the same bytes, with one version of NumPy and DuckDB."""

import gzip
import os
from collections.abc import Sequence

from perf.case import Dataset
from perf.peers import duckdb_connection, sql_text

# Each random column has a seed of its own, and depends on nothing but the row's number.
MACROS = """
CREATE MACRO pick(n, i, seed) AS (hash(hash(i) // 2 + seed) % n::UBIGINT)::BIGINT;
CREATE MACRO uniform(i, seed) AS (pick(1e9, i, seed) + 1) / 1e9;
CREATE MACRO skewed(n, i, seed) AS floor(pow(n, uniform(i, seed)))::BIGINT - 1;
CREATE MACRO one_of(items, i, seed) AS items[1 + pick(len(items), i, seed)];
CREATE MACRO url(n) AS 'http://www.site' || pick(9973, n, 1) || '.example/pages/' || n || '.html';
CREATE MACRO address(n) AS concat_ws('.',
    100 + pick(100, n, 2), 100 + pick(20, n, 3), pick(256, n, 4), pick(256, n, 5));
CREATE MACRO agent(i) AS one_of(['curl/8.5.0', 'Mozilla/5.0 (X11; Linux) Firefox/128.0',
    'Mozilla/5.0 (KHTML, like Gecko) Chrome/126.0', 'Opera/9.80 (Windows NT 6.1)'], i, 6);
"""
BARE_LINES = "FORMAT csv, HEADER false, QUOTE '', ESCAPE ''"


def write_query(path: str, query: str, form: str = BARE_LINES) -> None:
    with duckdb_connection() as connection:
        connection.execute(f"{MACROS} COPY ({query}) TO {sql_text(path)} ({form})")


def scaled(full: int, scale: float) -> int:
    return max(1, round(full * scale))


def _prose(lines: int) -> bytes:
    """Lines of words in Zipf's proportions, the common ones short, a few of them accented."""
    import itertools
    import random

    rng = random.Random(1)
    letters = "etaoinshrdlucmfwypvbgkqjxz" * 8 + "é"
    ranks = range(1, 40_001)
    words = ["".join(rng.choices(letters, k=rng.randint(1, 2 + n.bit_length()))) for n in ranks]
    weights: Sequence[float] = list(itertools.accumulate(1 / n for n in ranks))
    return "".join(
        " ".join(rng.choices(words, cum_weights=weights, k=rng.randint(4, 16))) + "\n"
        for _ in range(lines)
    ).encode()


def write_text(path: str, scale: float) -> None:
    """1.8 GB: copies of one book-sized text."""
    size = scaled(1_800_000_000, scale)
    book = _prose(min(25_000, size // 60 + 1))
    with open(path, "wb") as file:
        file.writelines(book for _ in range(max(1, round(size / len(book)))))


def write_gzipped_text(directory: str, scale: float) -> None:
    """Four gzip files, each with a twelfth as much of that text."""
    size = scaled(150_000_000, scale)
    book = _prose(min(25_000, size // 60 + 1))
    member = gzip.compress(book, compresslevel=6, mtime=0)
    os.mkdir(directory)
    for number in range(4):
        with open(f"{directory}/{number}.txt.gz", "wb") as file:
            file.writelines(member for _ in range(max(1, round(size / len(book)))))


def write_page(path: str, scale: float) -> None:
    """100 lines, at any scale."""
    with open(path, "wb") as file:
        file.write(_prose(100))


def write_receipts(path: str, scale: float) -> None:
    """A CSV file of 100 rows, at any scale."""
    with open(path, "w") as file:
        file.write("id,city,amount\n")
        file.writelines(f"{n},city-{n * n % 17},{n * 37 % 500}\n" for n in range(100))


def write_records(path: str, scale: float) -> None:
    """2.5 GB of 100-byte lines: a ten-letter key that about four share, a tab, random letters.

    One line in 10,000 holds XYZ.
    """
    import numpy as np

    rng = np.random.default_rng(1)
    count = scaled(25_000_000, scale)
    letters = bytes(ord("a") + byte % 26 for byte in range(256))
    keys = np.frombuffer(rng.bytes(10 * (count // 4 + 1)).translate(letters), np.uint8)
    with open(path, "wb") as file:
        for start in range(0, count, 100_000):
            size = min(100_000, count - start)
            noise = bytearray(rng.bytes(100 * size).translate(letters))
            rows = np.frombuffer(noise, np.uint8).reshape(size, 100)
            rows[:, :10] = rng.choice(keys.reshape(-1, 10), size)
            rows[:, 10], rows[:, 99] = ord("\t"), ord("\n")
            for row in rng.choice(size, size // 10_000 + 1):
                column = rng.integers(11, 96)
                rows[row, column : column + 3] = list(b"XYZ")
            file.write(noise)


def write_pavlo(directory: str, scale: float) -> None:
    """A year of visits (630 MB), their pages, documents that link to those, and records to grep."""
    pages, visits = scaled(3_000_000, scale), scaled(5_000_000, scale)
    tables = {
        "rankings": f"""
            SELECT url(i) AS pageURL, floor(pow(uniform(i, 10), -0.385))::BIGINT AS pageRank,
                1 + pick(100, i, 11) AS avgDuration
            FROM range({pages}) AS t(i)""",
        "uservisits": f"""
            SELECT address(pick({visits // 20 + 1}, i, 12)) AS sourceIP,
                url(pick({pages}, i, 13)) AS destURL,
                (DATE '2000-01-01' + (i * 366 // {visits})::INT)::VARCHAR AS visitDate,
                pick(1e7, i, 14) / 1e4 AS adRevenue, agent(i) AS userAgent,
                one_of(['USA', 'DEU', 'BRA', 'JPN', 'IND'], i, 15) AS countryCode,
                one_of(['en-US', 'de-DE', 'pt-BR', 'ja-JP', 'hi-IN'], i, 16) AS languageCode,
                'word' || skewed(1e5, i, 17) AS searchWord, 1 + pick(100, i, 18) AS duration
            FROM range({visits}) AS t(i)""",
    }
    documents = f"""
        SELECT '<html><body>' || array_to_string([
            '<p>' || repeat(md5((20 * i + j)::VARCHAR)[:7] || ' ', 20) || '<a href="'
                || url(skewed({pages}, 20 * i + j, 19)) || '">more</a></p>'
            FOR j IN range(20)], '') || '</body></html>'
        FROM range({scaled(60_000, scale)}) AS t(i)"""

    os.mkdir(directory)
    for name, query in tables.items():
        write_query(f"{directory}/{name}.csv", query, "FORMAT csv")
    write_query(f"{directory}/uservisits.parquet", tables["uservisits"], "FORMAT parquet")
    write_query(f"{directory}/documents.txt", documents)
    write_records(f"{directory}/records.txt", scale * 0.24)


def write_access_log(path: str, scale: float) -> None:
    """Four million requests in the combined format, for some 10,000 pages."""
    query = f"""
        SELECT address(pick(1e5, i, 20)) || ' - - ['
            || strftime(TIMESTAMP '2025-03-01' + to_seconds(i // 10), '%d/%b/%Y:%H:%M:%S')
            || ' +0000] "' || one_of(['GET', 'GET', 'GET', 'POST'], i, 21)
            || ' /articles/' || skewed(1e4, i, 22) || one_of(['', '', '?page=2'], i, 23)
            || ' HTTP/1.1" ' || CASE pick(20, i, 24)
                WHEN 0 THEN '304 -' WHEN 1 THEN '404 153' ELSE '200 ' || pick(50000, i, 25) END
            || ' "-" "' || agent(i) || '"'
        FROM range({scaled(4_000_000, scale)}) AS t(i)"""
    write_query(path, query)


def write_edges(path: str, scale: float) -> None:
    """A social graph of two million edges, in both directions: close circles, and a few hubs."""
    nodes = scaled(100_000, scale)
    query = f"""
        WITH drawn AS (
            SELECT i // 26 AS a, CASE WHEN i % 26 = 0 THEN skewed({nodes}, i, 30)
                ELSE a // 80 * 80 + pick(80, i, 31) END AS b
            FROM range({26 * nodes}) AS t(i))
        SELECT a || ' ' || b FROM (SELECT a, b FROM drawn UNION SELECT b, a FROM drawn)
        WHERE a <> b ORDER BY a, b"""
    write_query(path, query)


def write_amounts(path: str, scale: float) -> None:
    """Lines of `key,amount`: four million distinct keys, each twice, in no order."""
    keys = scaled(4_000_000, scale)
    query = f"""
        SELECT 'user-' || lower(hex(hash(i % {keys}))) || ',' || pick(1e6, i, 40)
        FROM range({2 * keys}) AS t(i) ORDER BY pick(1e18, i, 41), i"""
    write_query(path, query)


def write_events(path: str, scale: float) -> None:
    """A shop's two million events, as JSON Lines. Only purchases have a price."""
    query = f"""
        SELECT to_json({{
            'id': i, 'time': 1740787200 + i // 3, 'type': type,
            'user': {{'name': 'user' || skewed(1e5, i, 51),
                'country': one_of(['us', 'de', 'br', 'jp', 'in'], i, 52)}},
            'page': url(pick(1e4, i, 53)), 'quantity': 1 + pick(4, i, 54),
            'price': CASE type WHEN 'purchase' THEN pick(1e4, i, 55) / 100 END}})
        FROM (SELECT i, one_of(['view', 'view', 'cart', 'purchase'], i, 50) AS type
            FROM range({scaled(2_000_000, scale)}) AS t(i))"""
    write_query(path, query)


def write_event_array(path: str, scale: float) -> None:
    """The same events as one JSON array, on one line."""
    write_events(lines_path := f"{path}.jsonl", scale)
    with open(lines_path, "rb") as lines, open(path, "wb") as array:
        array.write(b"[" + next(lines).rstrip())
        array.writelines(b"," + line.rstrip() for line in lines)
        array.write(b"]")
    os.remove(lines_path)


TEXT = Dataset("text", write_text)
GZIPPED_TEXT = Dataset("gzipped-text", write_gzipped_text)
PAGE = Dataset("page", write_page)
RECEIPTS = Dataset("receipts", write_receipts)
RECORDS = Dataset("records", write_records)
PAVLO = Dataset("pavlo", write_pavlo)
ACCESS_LOG = Dataset("access-log", write_access_log)
EVENTS = Dataset("events", write_events)
EVENT_ARRAY = Dataset("event-array", write_event_array)
EDGES = Dataset("edges", write_edges)
AMOUNTS = Dataset("amounts", write_amounts)
