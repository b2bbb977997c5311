"""Quantities and names, formatted for people. Sizes are in powers of 1024, as the options are."""


def format_size(nbytes: float) -> str:
    return _scaled(nbytes, 1024, (" B", " KB", " MB", " GB", " TB"))


def format_count(number: float) -> str:
    return _scaled(number, 1000, ("", "k", "M", "G", "T"))


def format_duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.2f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}"


def format_size_flag(nbytes: int) -> str:
    """An exact size, in the form that a flag takes."""
    units = {"GB": 1 << 30, "MB": 1 << 20, "KB": 1 << 10, "": 1}
    return next(f"{nbytes // unit}{name}" for name, unit in units.items() if nbytes % unit == 0)


def printable(text: str) -> str:
    """Escapes control characters, which a terminal would obey, and lone surrogates."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def _scaled(number: float, base: int, suffixes: tuple[str, ...]) -> str:
    power = 0
    while number >= 999.5 and power < len(suffixes) - 1:
        number, power = number / base, power + 1
    return f"{number:.3g}{suffixes[power]}"
