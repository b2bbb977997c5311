"""Everything that `flowmr` exports. Nothing else is public."""

from flowmr.api.file_sources import read_csv, read_files, read_json, read_jsonl, read_text
from flowmr.api.flow import Flow
from flowmr.api.iterable_source import from_iterable
from flowmr.api.runner.last_run import last_run
from flowmr.api.sql_sources import read_database, sql
from flowmr.api.streams import follow
from flowmr.api.table_sources import from_arrow, read_parquet
from flowmr.config.precedence import configure, options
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
from flowmr.operators.calls.on_error import dead_letter
from flowmr.operators.calls.resources import increment, resource
from flowmr.operators.window.grid import Window
from flowmr.runtime.worker.job import Inbox, Job, Outbox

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
    "read_json",
    "read_jsonl",
    "read_parquet",
    "read_text",
    "resource",
    "sql",
]
