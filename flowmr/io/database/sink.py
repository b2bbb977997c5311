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
from flowmr.io.commit.staging import Staging, writing
from flowmr.io.database.connection import Connect, Database, check_connect, connected
from flowmr.io.database.early_load import EarlyLoad
from flowmr.io.database.rows import Rows, loads_in
from flowmr.operators.protocols import Sink

MARKERS = "flowmr_epochs"
_MARKER_COLUMNS = "run_id CHAR(32) NOT NULL, epoch INTEGER NOT NULL, PRIMARY KEY (run_id, epoch)"
# A smaller load is too quick to be worth a head start.
_EARLY_BYTES = 1 << 20


@dataclass
class _Progress:
    """All that `prepare` saves. As plain data, it is part of the checkpoint format."""

    # Names this run, and those that go on from its checkpoint, in the marker table.
    run_id: str = field(default_factory=lambda: os.urandom(16).hex())
    records: int = 0
    # How many files are complete. Only the last of them may still be waiting for its load.
    epoch: int = 0
    # The length of the file after those.
    size: int = 0


class DatabaseSink(Sink):
    continues = True

    def __init__(self, connect: Connect, table: str | Sequence[str]) -> None:
        check_connect("write_database", connect)
        self._table = _parts_of(table)
        self._connect = connect
        self._call = f"write_database({table!r})"
        self.functions = (connect,)
        self.collector = Encoder(self._call, Rows(()))
        self._staging: Staging | None = None
        self._progress = _Progress()
        self._loaded = 0
        self._marked = False
        self._early: EarlyLoad | None = None

    def fingerprint(self) -> str:
        return self._call

    def open(self, options: Options, saved: Any, endless: bool) -> None:
        self._abandon_early()
        self._endless = endless
        self._marked = endless or options.checkpoint is not None
        progress = self._progress = _Progress(**saved or {})
        with self._database() as database:
            self.collector = Encoder(self._call, Rows(self._columns(database)))
            # In some other databases, an open transaction would keep the flow from reading.
            self._overlaps = database.is_postgresql and not (self._marked or self.done_before)
        with writing(self._call):
            self._loaded = self._find_marker() if self._marked else 0
            parent = options.checkpoint or options.temp_dir or tempfile.gettempdir()
            self._staging = self._staging or Staging(parent, self.fingerprint(), options.checkpoint)
            self._area.clear(spare={str(progress.epoch), str(progress.epoch + 1)})
            if not endless and self._loaded:
                return
            self.publish()
            with open(self._growing, "ab") as file:
                if file.tell() < progress.size:
                    raise self._lost()
                file.truncate(progress.size)

    def accept(self, part: EncodedPart) -> None:
        with writing(self._call), open(self._growing, "ab") as file:
            self._progress.size += sum(file.write(piece.data) for piece in part.fragments)
        self._progress.records += part.records
        if self._overlaps and self._progress.size >= _EARLY_BYTES:
            self._early = self._early or EarlyLoad(self._database, self._table, self._growing)
            self._early.extend(self._progress.size)

    def prepare(self) -> dict[str, Any]:
        if self._progress.size:
            with writing(self._call):
                self._area.sync(self._growing, self._area.path)
            if self._endless:
                self._complete_file()
        return asdict(self._progress)

    def publish(self) -> None:
        epoch = self._progress.epoch
        if self._loaded == epoch:
            return
        path = self._area / str(epoch)
        if self._loaded != epoch - 1 or not os.path.exists(path):
            raise self._lost()
        self._load(path, epoch)
        self._loaded = epoch
        with writing(self._call):
            os.unlink(path)

    def finish(self) -> int:
        committed = self._early is not None and self._early.commit()
        if self._progress.size and not (committed or self.done_before):
            self._complete_file()
            self.publish()
        return self._progress.records

    def close(self, keep: bool) -> None:
        self._abandon_early()
        staging, self._staging = self._staging, None
        if staging is None:
            return
        with writing(self._call):
            staging.close(keep)
        if self._marked and self._loaded and not self._endless and not keep:
            # The rows are in, and no checkpoint is left to ask. A marker that stays does no harm.
            with suppress(FlowError), self._database() as database, database.transaction():
                self._drop_markers(database, self._loaded)

    @property
    def _area(self) -> Staging:
        assert self._staging is not None, "the sink is not open"
        return self._staging

    @property
    def _growing(self) -> str:
        return self._area / str(self._progress.epoch + 1)

    def _abandon_early(self) -> None:
        early, self._early = self._early, None
        if early:
            early.abandon()

    def _complete_file(self) -> None:
        self._progress.epoch += 1
        self._progress.size = 0

    def _load(self, path: str, epoch: int) -> None:
        with self._database() as database, database.transaction():
            if self._marked:
                # The primary key refuses this if a killed run's commit was still on its way.
                markers, run_id = self._markers(database), self._progress.run_id
                database.run(f"INSERT INTO {markers} VALUES (", (run_id,), ",", (epoch,), ")")
                self._drop_markers(database, epoch - 1)
            database.insert(database.quote(*self._table), loads_in(path, 0, os.path.getsize(path)))

    @contextmanager
    def _database(self) -> Iterator[Database]:
        """A connection of its own for each use, since an idle one may be dropped meanwhile."""
        with writing(self._call), connected(self._connect) as database:
            yield database

    def _columns(self, database: Database) -> list[str]:
        table = database.quote(*self._table)
        try:
            return list(database.columns(table))
        except Exception as error:
            raise OutputError(
                f"{self._call} cannot use the table {table}\n  {format_error(error)}\n"
                "  It adds rows to a table that exists. If there is none, create it first."
            ) from error

    def _markers(self, database: Database) -> str:
        return database.quote(*self._table[:-1], MARKERS)

    def _find_marker(self) -> int:
        """The last epoch of this run that the database has."""
        # A user who may not create tables is refused even with IF NOT EXISTS, so that comes last.
        with suppress(OutputError), self._database() as database:
            return self._read_marker(database)
        with self._database() as database, database.transaction():
            statement = f"CREATE TABLE IF NOT EXISTS {self._markers(database)} ({_MARKER_COLUMNS})"
            try:
                database.run(statement)
            except Exception as error:
                raise OutputError(
                    f"{self._call} cannot make the table in which it notes what it has loaded\n"
                    f"  {format_error(error)}\n  Have it made with: {statement}"
                ) from error
            return self._read_marker(database)

    def _read_marker(self, database: Database) -> int:
        query = f"SELECT MAX(epoch) FROM {self._markers(database)} WHERE run_id ="
        return int(database.run(query, (self._progress.run_id,))[0][0] or 0)

    def _drop_markers(self, database: Database, last: int) -> None:
        statement = f"DELETE FROM {self._markers(database)} WHERE epoch <= {last} AND run_id ="
        database.run(statement, (self._progress.run_id,))

    def _lost(self) -> ConfigError:
        return ConfigError(
            f"{self._call} cannot go on from its checkpoint: the rows staged in {self._area.path} "
            f"are gone, or the table {MARKERS} has been changed. To start again, remove the "
            "checkpoint and the rows that were loaded."
        )


def _parts_of(table: str | Sequence[str]) -> tuple[str, ...]:
    parts = table.split(".") if isinstance(table, str) else table
    if not isinstance(parts, list | tuple) or not parts or not all(map(_is_name, parts)):
        raise ConfigError(
            'write_database needs a table\'s name, such as "visits", "shop.visits" or '
            f'("shop", "visits"), not {table!r:.200}'
        )
    return tuple(parts)


def _is_name(part: object) -> bool:
    return isinstance(part, str) and bool(part) and "\0" not in part
