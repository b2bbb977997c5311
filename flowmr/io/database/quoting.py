"""Quoting identifiers and string literals for DuckDB's SQL."""


def quote_name(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def quote_text(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def quote_list(texts: list[str]) -> str:
    return f"[{', '.join(map(quote_text, texts))}]"
