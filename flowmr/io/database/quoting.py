"""Names and text, as DuckDB's SQL spells them."""


def name(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def literals(texts: list[str]) -> str:
    return f"[{', '.join(map(literal, texts))}]"
