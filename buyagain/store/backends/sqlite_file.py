"""Detects that the SQLite file was deleted, replaced or overwritten. SQLite itself would carry on with the old one."""

import secrets
import sqlite3
from pathlib import Path

_HEADER_FIELD_RANGE = 2**31  # The header's fields are signed 32-bit integers, so the write count wraps around here.


class FileWatch:
    """Keeps a random file id and a count of writes in the database's header, and watches these and the file's inode.

    Deleting or replacing the file changes the inode. Copying another database over it changes the file id, and copying
    an older version of the same database makes the write count go back.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._wal = Path(f"{path.resolve()}-wal")
        self._inode: tuple[int, int] | None = None
        self._last_header = 0, 0  # The file id and the write count. An id of 0 means that none is known yet.
        self._is_gone = False

    def create(self) -> None:
        """Makes an empty file, and removes any log and shared index that a deleted database left behind."""
        self._wal.unlink(missing_ok=True)
        Path(f"{self._path.resolve()}-shm").unlink(missing_ok=True)
        self._path.touch(0o600)  # Order histories are personal data.

    def has_wal(self) -> bool:
        """Whether there is anything in the write-ahead log."""
        try:
            return self._wal.stat().st_size > 0
        except FileNotFoundError:
            return False

    def is_gone(self) -> bool:
        """Once true, this stays true, because what the process remembers of the old file may be wrong for a new one."""
        try:
            status = self._path.stat()
        except FileNotFoundError:
            self._is_gone = True
        else:
            inode = status.st_dev, status.st_ino
            self._inode = self._inode or inode
            self._is_gone |= inode != self._inode
        return self._is_gone

    def check_header(self, connection: sqlite3.Connection) -> None:
        """Marks the file as gone if its header shows that it was overwritten since it was last seen."""
        last_id, last_count = self._last_header
        connection.execute("PRAGMA shrink_memory")  # Otherwise SQLite would answer from the pages that it has cached.
        file_id, write_count = _read_header(connection)
        self._last_header = file_id, write_count
        # The count wraps around, so it has gone back if it is behind by less than half of its range.
        behind_by = (last_count - write_count) % _HEADER_FIELD_RANGE
        went_back = 0 < behind_by < _HEADER_FIELD_RANGE // 2
        if last_id and (file_id != last_id or went_back):
            self._is_gone = True

    def commit(self, connection: sqlite3.Connection) -> None:
        """Counts the current write in the header, and commits it. The first write also gives the file its id."""
        file_id, write_count = _read_header(connection)
        if not file_id:
            file_id = 1 + secrets.randbelow(_HEADER_FIELD_RANGE - 1)
        write_count = (write_count + 1) % _HEADER_FIELD_RANGE
        connection.execute(f"PRAGMA application_id = {file_id}")
        connection.execute(f"PRAGMA user_version = {write_count}")
        connection.commit()
        self._last_header = file_id, write_count


def _read_header(connection: sqlite3.Connection) -> tuple[int, int]:
    (file_id,) = connection.execute("PRAGMA application_id").fetchone()
    (write_count,) = connection.execute("PRAGMA user_version").fetchone()
    return file_id, write_count
