"""The module paths of released versions, which checkpoints and users' own pickles still name.

Pickle imports a module and then looks a name up in it. So a released path that no longer exists
imports as a stand-in, which holds only the names in `MOVED`.
"""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

# Each released name that a pickle can hold and that has moved, and where it is now.
MOVED = {
    "api.databases.read_database": "api.sql_sources.read_database",
    "api.databases.sql": "api.sql_sources.sql",
    "api.reading.read_csv": "api.file_sources.read_csv",
    "api.reading.read_files": "api.file_sources.read_files",
    "api.reading.read_jsonl": "api.file_sources.read_jsonl",
    "api.reading.read_text": "api.file_sources.read_text",
    "api.stats.last_run": "api.runner.last_run.last_run",
    "api.tables.from_arrow": "api.table_sources.from_arrow",
    "api.tables.read_parquet": "api.table_sources.read_parquet",
    "configuration.configure": "config.precedence.configure",
    "configuration.options": "config.precedence.options",
    "formats.output.encoding.Part": "io.commit.encoder.EncodedPart",
    "formats.output.encoding.Piece": "io.commit.encoder.Fragment",
    "operators.resources.Resource": "operators.calls.resources.Resource",
    "operators.resources.increment": "operators.calls.resources.increment",
    "operators.resources.resource": "operators.calls.resources.resource",
    "operators.skipping.DeadLetter": "operators.calls.on_error.DeadLetter",
    "operators.skipping.dead_letter": "operators.calls.on_error.dead_letter",
    "operators.window_grid.Window": "operators.window.grid.Window",
    "runtime.jobs.Inbox": "runtime.worker.job.Inbox",
    "runtime.jobs.Job": "runtime.worker.job.Job",
    "runtime.jobs.Outbox": "runtime.worker.job.Outbox",
}

# Every released module, by package. Each must stay importable, even if it is empty: cloudpickle
# stores `import flowmr.settings` with any function that uses `fm` and its own name `settings`.
MODULES = {
    "flowmr": """
        api batch channels cli compiler configuration demand engines errors extras formats hadoop
        insight kernels operators pickling planning runtime settings
    """,
    "flowmr.api": """
        actions aio base databases elementwise flow keyed public reading running skips stats streams
        tables
    """,
    "flowmr.channels": "codec mesh post queue",
    "flowmr.cli": "explain flags grid main mistakes run script sql streaming trials tune",
    "flowmr.compiler": """
        containers frame interpolation interpreter lookups operations program reading symbolic tree
    """,
    "flowmr.compiler.symbolic": """
        bytecode calling captures frames joins library machine paths reader semantics stack values
    """,
    "flowmr.engines": """
        choice cluster envelopes forking inline local nursery pool process surroundings
    """,
    "flowmr.engines.cluster": """
        connection driver evaluation evening jobs lanes neighbours outlets parcels piping scheduling
        splits task visibility
    """,
    "flowmr.formats": """
        appended arrow arrow_on_demand arrow_schema arrow_source arrow_types blocks bounds
        compression csv_header csv_rows csv_source csv_syntax csv_types database database_copy
        database_early database_rows database_sink database_source decoding faults feeds file_source
        following hive iterables json_columns jsonl_source lines output parquet parquet_arrow
        parquet_file parquet_footer parquet_pages parquet_partitions paths pieces pipes
        program_output protocols rows slicers sql stored tails text watching whole_files writing
    """,
    "flowmr.formats.output": """
        delimited encoding files lines parquet partitions remote staging streams tables targets
    """,
    "flowmr.formats.sql": "cells results session spelling tables",
    "flowmr.hadoop": """
        aggregate commands inputs job key_fields launching lines properties shipping submitting
        tasks
    """,
    "flowmr.insight": """
        account bars charts diagnosis diversion graph load markup page progress report sampling
        screens spelling stages stats summary tables ticking timeline tuning
    """,
    "flowmr.operators": """
        accumulators applying batching budget calls capture combining context distinct elementwise
        expansion flights fold_plans fold_tables folds function gathering grouping groups hold
        join_index join_kinds join_reducer joins key_rules keys limits map_groups native_folds
        ordering overlap pacing pairs panes piping programs protocols pushdown resources routing
        rows sampling shortcut skipping sorter sorting spill states streams tables threads top
        totals window_grid windows
    """,
    "flowmr.planning": "continuity explain identity nodes plan query streaming",
    "flowmr.runtime": """
        attempt calls checkpoint crew driver epochs evaluation failures feed handing job_actors jobs
        joining ledger letters mapping meters piping querying reducers relay shuffling spool stage
        station streaming tasks threads windowing work worker
    """,
}


def find_released_path(module: str) -> str:
    """The path that a module had when it was released, which an encoded key still holds."""
    return _RELEASED_PATHS.get(module, module)


def list_released_modules() -> list[str]:
    return [f"{package}.{name}" for package, names in MODULES.items() for name in names.split()]


def _module_of(name: str) -> str:
    return "flowmr." + name.rpartition(".")[0]


_RELEASED_PATHS = {_module_of(new): _module_of(old) for old, new in MOVED.items()}


class _StandInImporter:
    """An import finder and loader. Python asks it last, so it never hides a real module."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name.startswith("flowmr.") and name in list_released_modules():
            return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, stand_in: ModuleType) -> None:
        for old, new in MOVED.items():
            if _module_of(old) == stand_in.__name__:
                value = getattr(import_module(_module_of(new)), new.rpartition(".")[2])
                setattr(stand_in, old.rpartition(".")[2], value)


def install() -> None:
    sys.meta_path.append(_StandInImporter())
