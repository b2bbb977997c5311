"""Random trees of files, patterns over them, and what each pattern should find, in plain Python."""

import glob
import random
from fnmatch import fnmatchcase

from flowmr.errors import InputError
from flowmr.io.files.paths import Paths, natural_key

_MARKER_FILES = (
    *("_SUCCESS", "_metadata", "_common_metadata", ".a.csv.crc", "_started_71", "_committed_71"),
    *("logs_$folder$", "a.csv._COPYING_", "._a.csv", ".uploading-a.csv"),
)
_MARKER_DIRECTORIES = ("_temporary", "__MACOSX", ".flowmr-staging-store", "_uploading")
_MARKERS = {*_MARKER_FILES, *_MARKER_DIRECTORIES}
_FILES = (
    *("a.csv", "b.csv", "a.txt", "a2.csv", "a10.csv", "_notes.csv", ".hidden.csv", "_k=v.csv"),
    *("[ab].csv", "a*.csv", "a?.csv", "#1.csv", "100%.csv", "a%20b.csv", "a b.csv", "é+x.csv"),
    *("logs.csv", "a::b.csv", "what?is=this", *_MARKER_FILES),
)
_DIRECTORIES = (
    *("logs", "logs2", "day=1", "_day=2", "_own", ".git", "x.csv", "sales [2024]", "a#b?c"),
    *_MARKER_DIRECTORIES,
)
_WILDCARDS = ("*", "*", "**", "**", "*.csv", "a*", "_*", ".*", "logs*", "?.csv", "[!a]*", "*=*")


def make_tree(seed):
    """Each file's content, by its path."""
    rng = random.Random(seed)

    def fill(prefix, depth):
        yield from (prefix + name for name in rng.sample(_FILES, rng.randint(1, 9)))
        for name in rng.sample(_DIRECTORIES, rng.randint(depth, 2 * depth)):
            yield from fill(f"{prefix}{name}/", depth - 1)

    return {path: path.encode() for path in fill("", 3 if seed % 2 else 2)}


def make_patterns(tree, seed, count):
    """Paths and their ancestors, with some of the names replaced by wildcards."""
    rng = random.Random(seed)
    for _ in range(count):
        names = rng.choice(list(tree)).split("/")[: rng.randint(1, 4)]
        yield "/".join(rng.choice(_WILDCARDS) if rng.random() < 0.5 else name for name in names)


def expect(tree, pattern):
    existing = {"/".join(path.split("/")[:n]) for path in tree for n in range(1, 6)}

    def fits(path, depth, parts):
        names = path[depth:]
        if not parts:
            return all(_is_data(name, n < len(names) - 1) for n, name in enumerate(names))
        if not names:
            return False
        name, (part, *rest) = names[0], parts
        is_wild = name not in _MARKERS and (part[0] == "." or name[0] != ".")
        if part == "**":
            is_last = len(names) == 1 and not rest
            return fits(path, depth, rest) or (
                is_wild and (is_last or fits(path, depth + 1, parts))
            )
        is_there = "/".join([*path[:depth], part]) in existing
        is_literal = pattern in existing or not glob.has_magic(part) or (is_there and "[" in part)
        matches = name == part if is_literal else is_wild and fnmatchcase(name, part)
        return matches and fits(path, depth + 1, rest)

    parts = pattern.split("/") if pattern else []
    found = (path for path in tree if fits(path.split("/"), 0, parts))
    return sorted(found, key=natural_key)


def check_listings(tree, seed, count, template):
    """`template` is the URL of the tree's copy, with `{}` for a path within it."""
    before, after = template.split("{}")
    everything = [file.name for file in Paths.of(before + after).expand()]
    assert everything == [before + path + after for path in expect(tree, "")]
    for pattern in make_patterns(tree, seed, count):
        is_directory = any(path.startswith(f"{pattern}/") for path in tree)
        slash = "/" if is_directory and len(pattern) % 2 else ""
        try:
            files = Paths.of(before + pattern + slash + after).expand()
        except InputError as error:
            assert "no file" in str(error), pattern
            files = []
        expected = expect(tree, pattern)
        assert [file.name for file in files] == [before + p + after for p in expected], pattern
        assert [file.size for file in files] == [len(tree[path]) for path in expected], pattern


def _is_data(name, is_directory):
    is_partition = is_directory and name[0] == "_" and "=" in name
    return name not in _MARKERS and (name[0] not in "_." or is_partition)
