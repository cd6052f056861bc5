"""Notices when the SQLite file is deleted, replaced or written over. SQLite itself would go on with the old one."""

import secrets
import sqlite3
from pathlib import Path

_COUNTS = 2**31  # SQLite's header has room for this many, and then the count of writes starts again.


class FileWatch:
    """The file's header carries a random number for the file, and a count of the writes to it.

    A copy that is written over the file has another number, or a count that has gone back.
    """

    def __init__(self, path: Path) -> None:
        self._path, self._log = path, Path(f"{path.resolve()}-wal")
        self._inode: tuple[int, int] | None = None
        self._seen = 0, 0  # The number and the count.
        self._is_gone = False

    def create(self) -> None:
        """Makes an empty file, without what a deleted one may have left beside it."""
        self._log.unlink(missing_ok=True)
        Path(f"{self._path.resolve()}-shm").unlink(missing_ok=True)
        self._path.touch(0o600)  # Order histories are personal data.

    def has_log(self) -> bool:
        try:
            return self._log.stat().st_size > 0
        except FileNotFoundError:
            return False

    def is_gone(self) -> bool:
        """Once this is true it stays so, since what this process remembers of the old file may be wrong for another."""
        try:
            status = self._path.stat()
        except FileNotFoundError:
            self._is_gone = True
        else:
            self._inode = self._inode or (status.st_dev, status.st_ino)
            self._is_gone |= self._inode != (status.st_dev, status.st_ino)
        return self._is_gone

    def compare(self, connection: sqlite3.Connection) -> None:
        """Checks the header against what was seen of it before."""
        seen_number, seen_count = self._seen
        connection.execute("PRAGMA shrink_memory")  # Otherwise SQLite would answer from the pages that it has cached.
        number, count = self._seen = _header(connection)
        went_back = 0 < (seen_count - count) % _COUNTS < _COUNTS // 2
        self._is_gone |= bool(seen_number) and (number != seen_number or went_back)

    def commit(self, connection: sqlite3.Connection) -> None:
        """Counts the write that is under way, and commits it."""
        number, count = _header(connection)
        number, count = number or 1 + secrets.randbelow(_COUNTS - 1), (count + 1) % _COUNTS
        connection.execute(f"PRAGMA application_id = {number}")
        connection.execute(f"PRAGMA user_version = {count}")
        connection.commit()
        self._seen = number, count


def _header(connection: sqlite3.Connection) -> tuple[int, int]:
    (number,), (count,) = (
        connection.execute(f"PRAGMA {name}").fetchone() for name in ("application_id", "user_version")
    )
    return number, count
