"""The module paths of released versions, which checkpoints and users' own pickles still name.

Pickle imports a module and then looks a name up in it, so an old path imports as a stand-in that
forwards each look-up. When something that may have been pickled moves, add its released path.
"""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

# Each released module, and the module that holds its names now.
MODULES = {
    "api.databases": "api.sql_sources",
    "api.reading": "api.file_sources",
    "api.stats": "api.runner.last_run",
    "api.tables": "api.table_sources",
    "configuration": "config.precedence",
    "formats.output": "io.commit",
    "formats.output.encoding": "io.commit.encoder",
    "operators.function": "operators.calls.function",
    "operators.resources": "operators.calls.resources",
    "operators.skipping": "operators.calls.on_error",
    "operators.window_grid": "operators.window.grid",
    "runtime.jobs": "runtime.worker.job",
}
# The names in those modules that have changed too.
NAMES = {"Part": "EncodedPart", "Piece": "Fragment"}
_RELEASED_PATHS = {f"flowmr.{new}": f"flowmr.{old}" for old, new in MODULES.items()}


def find_released_path(module: str) -> str:
    """The path that a module had when it was released, which an encoded key still holds."""
    return _RELEASED_PATHS.get(module, module)


class _OldPaths:
    """An import finder and loader. Python asks it last, so it never hides a real module."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name.startswith("flowmr.") and name.removeprefix("flowmr.") in MODULES:
            return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, old: ModuleType) -> None:
        new = import_module("flowmr." + MODULES[old.__name__.removeprefix("flowmr.")])

        def forward(name: str) -> object:
            return getattr(new, NAMES.get(name, name))

        vars(old)["__getattr__"] = forward


def install() -> None:
    sys.meta_path.append(_OldPaths())
