"""MapReduce for Python that makes one machine enough.

>>> import flowmr as fm
>>> words = fm.from_iterable(["to be or not to be"]).flat_map(str.split)
>>> sorted(words.frequencies().filter(lambda pair: pair[1] > 1))
[('be', 2), ('to', 2)]
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from flowmr.api.public import *  # noqa: F403
    from flowmr.api.public import __all__ as __all__
else:

    def __getattr__(name: str) -> Any:
        # A worker imports this package too, and starts sooner without the driver's half of it.
        public = importlib.import_module("flowmr.api.public")
        globals().update({each: getattr(public, each) for each in ["__all__", *public.__all__]})
        if name not in globals():
            raise AttributeError(f"module 'flowmr' has no attribute {name!r}")
        return globals()[name]

    def __dir__() -> list[str]:
        return list(__getattr__("__all__"))
