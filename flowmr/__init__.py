"""MapReduce for Python that makes one machine enough.

>>> import flowmr as fm
>>> words = fm.from_iterable(["to be or not to be"]).flat_map(str.split)
>>> sorted(words.frequencies().filter(lambda pair: pair[1] > 1))
[('be', 2), ('to', 2)]
"""

from flowmr import renamed as _renamed

_renamed.install()

# `typing` has this name too, but takes a while to import.
TYPE_CHECKING = False

if TYPE_CHECKING:
    from flowmr.api.public import *  # noqa: F403
    from flowmr.api.public import __all__ as __all__
else:
    # These load without the rest of the API, so that a source can first start the fork server.
    _LIGHT = {f"read_{kind}": "api.file_sources" for kind in ("csv", "files", "jsonl", "text")}
    _LIGHT |= {"configure": "config.precedence", "options": "config.precedence"}
    _LIGHT |= {"from_iterable": "api.iterable_source", "read_parquet": "api.table_sources"}
    # A script that uses one of these is likely to need workers.
    _NEED_WORKERS = {"Job", "follow", "read_database", "resource", "sql"}

    def __getattr__(name):
        """The API loads on first use."""
        from importlib import import_module
        from importlib.machinery import PathFinder

        is_private = name.startswith("_") and name != "__all__"
        if name in _LIGHT:
            globals()[name] = getattr(import_module(f"flowmr.{_LIGHT[name]}"), name)
        elif not is_private and not PathFinder.find_spec(name, globals()["__path__"]):
            from flowmr.api.early_start import load_api

            public = load_api(needs_workers=name in _NEED_WORKERS)
            names = {"__all__", *public.__all__} - (_NEED_WORKERS - {name})
            globals().update({each: getattr(public, each) for each in names})
        if name not in globals():
            raise AttributeError(f"module 'flowmr' has no attribute {name!r}")
        return globals()[name]

    def __dir__():
        return list(__getattr__("__all__"))
