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

    def __getattr__(name):
        """The API loads on first use, while the workers' fork server starts in parallel."""
        from importlib.machinery import PathFinder

        is_private = name.startswith("_") and name != "__all__"
        if not is_private and not PathFinder.find_spec(name, globals()["__path__"]):
            if name not in ("__all__", "increment"):
                from flowmr.engines.local import fork_client

                fork_client.prestart()
            public = _import_api()
            globals().update({each: getattr(public, each) for each in ["__all__", *public.__all__]})
        if name not in globals():
            raise AttributeError(f"module 'flowmr' has no attribute {name!r}")
        return globals()[name]

    def _import_api():
        """Importing makes many objects and no garbage, so the collector would only slow it."""
        import gc

        was_enabled = gc.isenabled()
        gc.disable()
        try:
            from flowmr.api import public
        finally:
            if was_enabled:
                gc.enable()
        return public

    def __dir__():
        return list(__getattr__("__all__"))
