"""HTML and SVG elements. Any string that `tag` did not make is text, and is escaped."""

from html import escape


class Markup(str):
    """Elements, ready for the page."""


def tag(name: str, *children: str, **attributes: object) -> Markup:
    """In attributes' names, `class_` is `class` and `text_anchor` is `text-anchor`."""
    formatted = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{escape(_value(value))}"'
        for key, value in attributes.items()
    )
    inside = "".join(child if isinstance(child, Markup) else escape(child) for child in children)
    return Markup(f"<{name}{formatted}>{inside}</{name}>")


def _value(value: object) -> str:
    return f"{value:.1f}" if isinstance(value, float) else str(value)
