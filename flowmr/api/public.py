"""Everything that `flowmr` exports. Nothing else is public."""

from flowmr.api.databases import read_database, sql
from flowmr.api.flow import Flow, from_iterable
from flowmr.api.reading import read_csv, read_files, read_jsonl, read_text
from flowmr.api.stats import last_run
from flowmr.api.streams import follow
from flowmr.api.tables import from_arrow, read_parquet
from flowmr.configuration import configure, options
from flowmr.errors import (
    ConfigError,
    FlowError,
    InputError,
    OutputError,
    PlanError,
    StepError,
    WorkerError,
)
from flowmr.insight.stats import Stats
from flowmr.operators.resources import increment, resource
from flowmr.operators.skipping import dead_letter
from flowmr.operators.window_grid import Window
from flowmr.runtime.jobs import Inbox, Job, Outbox

__all__ = [
    "ConfigError",
    "Flow",
    "FlowError",
    "Inbox",
    "InputError",
    "Job",
    "Outbox",
    "OutputError",
    "PlanError",
    "Stats",
    "StepError",
    "Window",
    "WorkerError",
    "configure",
    "dead_letter",
    "follow",
    "from_arrow",
    "from_iterable",
    "increment",
    "last_run",
    "options",
    "read_csv",
    "read_database",
    "read_files",
    "read_jsonl",
    "read_parquet",
    "read_text",
    "resource",
    "sql",
]
