"""The sink of `write_database`: it stages rows in a file, and loads each file in one transaction.

A bounded flow has one file, and an endless flow one for each epoch. A load begins only after the
manifest names its file, and its transaction also records its number in a marker table. So a run
that is killed anywhere can tell from the marker whether the file went in. A load that needs no
marker may begin sooner, as an `EarlyLoad`.
"""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from typing import Any

from flowmr.config.options import Options
from flowmr.errors import ConfigError, FlowError, OutputError, format_error
from flowmr.io.commit.encoder import EncodedPart, Encoder
from flowmr.io.commit.staging import Staging, translate_write_errors
from flowmr.io.database.connection import Connect, Database, check_connect, open_database
from flowmr.io.database.early_load import EarlyLoad
from flowmr.io.database.insert import TableLoader
from flowmr.io.database.rows import DatabaseOutput, read_inserts
from flowmr.operators.protocols import Sink

MARKERS = "flowmr_epochs"
_MARKER_COLUMNS = "run_id CHAR(32) NOT NULL, epoch INTEGER NOT NULL, PRIMARY KEY (run_id, epoch)"
# A smaller load is too quick to be worth an `EarlyLoad`.
_EARLY_BYTES = 1 << 20


@dataclass
class _DatabaseSinkState:
    """What `prepare` saves. The names of its fields are part of the checkpoint format."""

    # Identifies this run in the marker table, along with any that resume from its checkpoint.
    run_id: str = field(default_factory=lambda: os.urandom(16).hex())
    records: int = 0
    # How many files are complete. Only the last of them may still be waiting for its load.
    epoch: int = 0
    # The length of the next file, which is still growing.
    size: int = 0


class DatabaseSink(Sink):
    accepts_endless = True

    def __init__(self, connect: Connect, table: str | Sequence[str]) -> None:
        check_connect("write_database", connect)
        self._table = _parse_table_name(table)
        self._connect = connect
        self._call = f"write_database({table!r})"
        self.functions = (connect,)
        self.collector = Encoder(self._call, DatabaseOutput(()))
        self._staging: Staging | None = None
        self._state = _DatabaseSinkState()
        # The last epoch that the database has.
        self._loaded = 0
        # Loads are recorded in the marker table.
        self._uses_markers = False
        self._early: EarlyLoad | None = None

    def fingerprint(self) -> str:
        return self._call

    def open(self, options: Options, saved: Any, endless: bool) -> None:
        self._abandon_early()
        self._endless = endless
        self._uses_markers = endless or options.checkpoint is not None
        state = self._state = _DatabaseSinkState(**saved or {})
        with self._open_database() as database:
            output = DatabaseOutput(self._read_columns(database), database.find_kept_classes())
            self.collector = Encoder(self._call, output)
            # In some other databases, an open transaction would keep the flow from reading.
            self._may_load_early = database.is_postgresql and not (
                self._uses_markers or self.done_before
            )
        with translate_write_errors(self._call):
            self._loaded = self._find_marker() if self._uses_markers else 0
            parent = options.checkpoint or options.temp_dir or tempfile.gettempdir()
            self._staging = self._staging or Staging(parent, self.fingerprint(), options.checkpoint)
            self._staging_dir.clear(keep={str(state.epoch), str(state.epoch + 1)})
            if not endless and self._loaded:
                return
            self.publish()
            with open(self._growing_path, "ab") as file:
                if file.tell() < state.size:
                    raise self._lost_error()
                file.truncate(state.size)

    def accept(self, part: EncodedPart) -> None:
        with translate_write_errors(self._call), open(self._growing_path, "ab") as file:
            self._state.size += sum(file.write(fragment.data) for fragment in part.fragments)
        self._state.records += part.records
        if self._may_load_early and self._state.size >= _EARLY_BYTES:
            self._early = self._early or EarlyLoad(
                self._open_database, self._table, self._growing_path
            )
            self._early.extend(self._state.size)

    def prepare(self) -> dict[str, Any]:
        if self._state.size:
            with translate_write_errors(self._call):
                self._staging_dir.sync(self._growing_path, self._staging_dir.path)
            if self._endless:
                self._complete_file()
        return asdict(self._state)

    def publish(self) -> None:
        epoch = self._state.epoch
        if self._loaded == epoch:
            return
        path = self._staging_dir / str(epoch)
        if self._loaded != epoch - 1 or not os.path.exists(path):
            raise self._lost_error()
        self._load(path, epoch)
        self._loaded = epoch
        with translate_write_errors(self._call):
            os.unlink(path)

    def finish(self) -> int:
        committed = self._early is not None and self._early.commit()
        if self._state.size and not (committed or self.done_before):
            self._complete_file()
            self.publish()
        return self._state.records

    def close(self, keep: bool) -> None:
        self._abandon_early()
        staging, self._staging = self._staging, None
        if staging is None:
            return
        with translate_write_errors(self._call):
            staging.close(keep)
        if self._uses_markers and self._loaded and not self._endless and not keep:
            # The checkpoint is gone, so no run needs the marker. If it stays, it does no harm.
            with suppress(FlowError), self._open_database() as database, database.transaction():
                self._drop_markers(database, self._loaded)

    @property
    def _staging_dir(self) -> Staging:
        assert self._staging is not None, "the sink is not open"
        return self._staging

    @property
    def _growing_path(self) -> str:
        return self._staging_dir / str(self._state.epoch + 1)

    def _abandon_early(self) -> None:
        early, self._early = self._early, None
        if early:
            early.abandon()

    def _complete_file(self) -> None:
        self._state.epoch += 1
        self._state.size = 0

    def _load(self, path: str, epoch: int) -> None:
        with self._open_database() as database, database.transaction():
            if self._uses_markers:
                # The primary key refuses this if a killed run's commit was still in flight.
                markers, run_id = self._quote_marker_table(database), self._state.run_id
                database.run(f"INSERT INTO {markers} VALUES (", (run_id,), ",", (epoch,), ")")
                self._drop_markers(database, epoch - 1)
            TableLoader(database, self._table).load(read_inserts(path, 0, os.path.getsize(path)))

    @contextmanager
    def _open_database(self) -> Iterator[Database]:
        """A new connection for each use, since an idle one may be dropped meanwhile."""
        with translate_write_errors(self._call), open_database(self._connect) as database:
            yield database

    def _read_columns(self, database: Database) -> list[str]:
        table = database.quote(*self._table)
        try:
            return list(database.columns(table))
        except Exception as error:
            raise OutputError(
                f"{self._call} cannot use the table {table}\n  {format_error(error)}\n"
                "  It adds rows to a table that exists. If there is none, create it first."
            ) from error

    def _quote_marker_table(self, database: Database) -> str:
        return database.quote(*self._table[:-1], MARKERS)

    def _find_marker(self) -> int:
        """The last epoch of this run that the database has."""
        # Read first: a user who may not create tables is refused even with IF NOT EXISTS.
        with suppress(OutputError), self._open_database() as database:
            return self._read_marker(database)
        with self._open_database() as database, database.transaction():
            table = self._quote_marker_table(database)
            statement = f"CREATE TABLE IF NOT EXISTS {table} ({_MARKER_COLUMNS})"
            try:
                database.run(statement)
            except Exception as error:
                raise OutputError(
                    f"{self._call} cannot make the table in which it notes what it has loaded\n"
                    f"  {format_error(error)}\n  Have it made with: {statement}"
                ) from error
            return self._read_marker(database)

    def _read_marker(self, database: Database) -> int:
        query = f"SELECT MAX(epoch) FROM {self._quote_marker_table(database)} WHERE run_id ="
        return int(database.run(query, (self._state.run_id,))[0][0] or 0)

    def _drop_markers(self, database: Database, last: int) -> None:
        statement = (
            f"DELETE FROM {self._quote_marker_table(database)} WHERE epoch <= {last} AND run_id ="
        )
        database.run(statement, (self._state.run_id,))

    def _lost_error(self) -> ConfigError:
        return ConfigError(
            f"{self._call} cannot go on from its checkpoint: the rows staged in "
            f"{self._staging_dir.path} are gone, or the table {MARKERS} has been changed. "
            "To start again, remove the checkpoint and the rows that were loaded."
        )


def _parse_table_name(table: str | Sequence[str]) -> tuple[str, ...]:
    parts = table.split(".") if isinstance(table, str) else table
    if not isinstance(parts, list | tuple) or not parts or not all(map(_is_name, parts)):
        raise ConfigError(
            'write_database needs a table\'s name, such as "visits", "shop.visits" or '
            f'("shop", "visits"), not {table!r:.200}'
        )
    return tuple(parts)


def _is_name(part: object) -> bool:
    return isinstance(part, str) and bool(part) and "\0" not in part
