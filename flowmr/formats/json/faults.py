"""What is wrong with a text that `read_json` cannot read, and whether it can be passed over.

A stray quote or a missing bracket moves the ends of items, so such a text may hold many items, or
half of one. Only a text whose punctuation makes exactly one value is sure of its bounds.
"""

from __future__ import annotations

import json
import re

from flowmr.formats.json.values import quote_near
from flowmr.io.lines.bad_records import BadRecord

_SPACES = " \t\r\n"
_WORD = r"[\w.+-]"
_STRING_OR_WORD = re.compile(r'"(?:[^"\\]++|\\.)*+"|[^\s"\[\]{},:]+', re.DOTALL)
# What is left of a number, a word or an escape that the file's end has cut.
_CUT_TOKEN = re.compile(rf"\\?{_WORD}{{0,16}}\s*\Z")

_CUT_SHORT = "this file is cut short: its JSON ends in the middle. Copy or make it again."
_IF_LINES = "If each line holds one value, it is JSON Lines: use read_jsonl."


def explain_item(
    text: str, is_first: bool, ends_file: bool, cause: BadRecord | None
) -> tuple[int, BadRecord]:
    """The fault's position, and the fault. The last item's `text` runs to the end of the file.

    `cause` is any fault other than in the syntax.
    """
    start = _skip_spaces(text, 0)
    if text.startswith("]", start) and not is_first:
        return start, _fatal("a comma follows the array's last item. Remove it.")
    if start == len(text) and not ends_file:
        return start, _fatal("a comma has no item before it. Remove it.")
    closed = text.rstrip(_SPACES)
    if ends_file and closed.endswith("]") and _is_one_value(closed[:-1]):
        text, ends_file = closed[:-1], False
    error = _find_error(text)
    after_item = error.pos if error and error.msg == "Extra data" else start
    if text.startswith("]", after_item):
        return _explain_trailing_text(text, after_item + 1)
    if ends_file and (_is_cut(error) if error else not cause):
        return len(closed), _fatal(_CUT_SHORT)
    return _explain_value(text, error, cause, is_sure=not ends_file and _is_one_value(text))


def explain_document(text: str, ends_file: bool, cause: BadRecord | None) -> tuple[int, BadRecord]:
    """As `explain_item`, for a file that holds no array."""
    error = _find_error(text)
    if error and error.msg == "Extra data":
        return _explain_trailing_text(text, error.pos)
    if not (error or cause):
        return _explain_trailing_text(text, len(text))
    if error and error.pos and ends_file and _is_cut(error):
        return len(text.rstrip(_SPACES)), _fatal(_CUT_SHORT)
    position, fault = _explain_value(text, error, cause, ends_file and _is_one_value(text))
    return position, _fatal(f"{fault} {_IF_LINES}") if fault.fatal else fault


def _explain_trailing_text(text: str, position: int) -> tuple[int, BadRecord]:
    return _skip_spaces(text, position), _fatal(
        f"more text follows the end of the file's JSON value. {_IF_LINES} "
        "`jq -c .` rewrites several indented values so."
    )


def _explain_value(
    text: str, error: json.JSONDecodeError | None, cause: BadRecord | None, is_sure: bool
) -> tuple[int, BadRecord]:
    position = _skip_spaces(text, 0)
    if cause is None:
        assert error
        position, problem = error.pos, error.msg.replace("Extra data", "Expecting ','")
        cause = BadRecord(f"this is not JSON ({problem}: near {quote_near(text, position)}).")
    if is_sure:
        return position, cause
    return position, _fatal(f"{cause} Where the record ends is not sure, so mend the file.")


def _find_error(text: str) -> json.JSONDecodeError | None:
    try:
        json.loads(text)
    except json.JSONDecodeError as error:
        return error
    except (ValueError, RecursionError):
        pass
    return None


def _is_cut(error: json.JSONDecodeError) -> bool:
    return error.msg.startswith("Unterminated") or bool(_CUT_TOKEN.match(error.doc, error.pos))


def _is_one_value(text: str) -> bool:
    """Whether it would be JSON if its words and strings were right, and no comma came last."""
    text = text.strip(_SPACES)
    # A word such as `'a` may be the start of a string or a comment that holds a comma.
    if not (text.startswith(("{", "[", '"')) or re.fullmatch(f"{_WORD}+", text)):
        return False
    try:
        json.loads(re.sub(r",(?=\s*[\]}])", "", _STRING_OR_WORD.sub('""', text)))
    except (ValueError, RecursionError):
        return False
    return True


def _skip_spaces(text: str, position: int) -> int:
    return len(text) - len(text[position:].lstrip(_SPACES))


def _fatal(message: str) -> BadRecord:
    fault = BadRecord(message)
    fault.fatal = True
    return fault
