"""Splitting lines that lie next to each other in one buffer, as a text file's do."""

import random

import pytest

from flowmr.kernels._native import Buffer, Vector, run_kernel, split_lines, use_simd

PIECES = ["a", "Word", "x" * 70, " ", "  ", ",", "\t", "\r", "\x1f", "É", "İ", "\n", "\r\n"]


@pytest.fixture(params=[True, False], ids=["simd", "portable"])
def rng(request):
    use_simd(request.param)
    yield random.Random(request.param)
    use_simd(True)


def lines_of(text):
    """What lies past the text would mislead a kernel that looked at it."""
    data = text.encode()
    buffer = Buffer(len(data) + 4)
    memoryview(buffer)[:] = data + b"z, \n"
    return split_lines(buffer, len(data))


def apply(operation, texts, *constants):
    status = bytearray(len(texts))
    operands = [Vector.constant(constant, len(texts)) for constant in constants]
    result = run_kernel(operation, status, texts, *operands)
    assert not any(status)
    return result


def assert_splits_are_pythons(lines):
    for separator in [(), (" ",), (",",), ("\r",), ("\n",), (" ", 2)]:
        expected = [line.split(*separator) for line in lines.to_list()]
        assert apply("str.split", lines, *separator).to_list() == expected


def test_lines_split_as_in_python_whichever_of_them_are_neighbours(rng):
    for _ in range(40):
        pieces = [*PIECES, *rng.choice([[], [], ["\u2003", "\x85"]])]
        weights = [rng.random() ** 3 for _ in pieces]
        lines = lines_of("".join(rng.choices(pieces, weights, k=rng.randrange(1, 3000))))
        lowered = apply("str.lower", lines)
        assert lowered.to_list() == [line.lower() for line in lines.to_list()]
        kept = [0, *(row for row in range(len(lines)) if rng.random() < 0.9)]
        for texts in (lines, lowered, lines.take(Vector.from_list(kept))):
            assert_splits_are_pythons(texts)


@pytest.mark.parametrize("filler", [" ", "\n", "a ", "a"])
def test_a_block_of_lines_may_end_at_any_byte(rng, filler):
    for size in (*range(60, 68), *range(4090, 4099)):
        assert_splits_are_pythons(lines_of(("\n" * 4 + filler * size)[:size]))


def test_a_row_may_hold_line_breaks_of_its_own(rng):
    rows = ["A\nb c", "d\r", "", "\r\n", "e \n", "\r"] * 3
    assert_splits_are_pythons(apply("str.lower", Vector.from_list(rows)))
