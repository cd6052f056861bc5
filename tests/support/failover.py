"""Pairs of Postgres and Redis servers whose roles can be swapped, as a managed service or Patroni swaps them."""

import asyncio
import threading
from contextlib import ExitStack, suppress

from tests.support.processes import Postgres, Redis, eventually


class MovingAddress:
    """A port that leads to `target`. Like a DNS name that is changed, it leaves open connections where they are."""

    def __init__(self, target):
        self.target = target
        self._loop = asyncio.new_event_loop()
        self._server = self._loop.run_until_complete(asyncio.start_server(self._forward, "127.0.0.1", 0))
        self.port = self._server.sockets[0].getsockname()[1]
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._close(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _close(self):
        self._server.close()
        connections = asyncio.all_tasks() - {asyncio.current_task()}
        for task in connections:
            task.cancel()
        await asyncio.gather(*connections, return_exceptions=True)

    async def _forward(self, from_client, to_client):
        with suppress(OSError, asyncio.CancelledError):
            from_server, to_server = await asyncio.open_connection("127.0.0.1", self.target.port)
            await asyncio.gather(_copy(from_client, to_server), _copy(from_server, to_client))
        to_client.close()


async def _copy(reader, writer):
    try:
        while data := await reader.read(2**16):
            writer.write(data)
    finally:
        writer.close()


class PostgresPair(ExitStack):
    """A primary with a synchronous standby, which therefore holds every acknowledged write."""

    def __enter__(self):
        with ExitStack() as stack:
            self.primary = stack.enter_context(Postgres())
            self.standby = stack.enter_context(Postgres(standby_of=self.primary))
            self.address = stack.enter_context(MovingAddress(self.primary))
            self._replicate_synchronously()
            self.push(stack.pop_all())
        return self

    def urls(self, database):
        """Two ways to reach the primary: by an address that moves, and by naming both servers."""
        both = f"127.0.0.1:{self.standby.port},127.0.0.1:{self.primary.port}"
        return [f"postgresql://shop:hunter2@{hosts}/{database}" for hosts in (f"127.0.0.1:{self.address.port}", both)]

    def promote(self):
        """The old primary must have stopped taking writes. The address is left for the caller to move."""
        self.primary, self.standby = self.standby, self.primary
        self.primary.configure("synchronous_standby_names", "")
        assert self.primary.sql("SELECT pg_promote()")

    def rejoin(self):
        """Brings the old primary back as a standby."""
        self.standby.kill()
        self.standby.copy_from(self.primary)
        self.standby.start()
        self._replicate_synchronously()

    def _replicate_synchronously(self):
        self.primary.configure("synchronous_standby_names", "*")
        self.wait_for_standby()

    def wait_for_standby(self):
        eventually(lambda: self.primary.sql("SELECT sync_state = 'sync' FROM pg_stat_replication"))
        written = self.primary.sql("SELECT pg_current_wal_flush_lsn()::text")
        eventually(lambda: self.standby.sql(f"SELECT pg_last_wal_replay_lsn() >= '{written}'"))


class RedisPair(ExitStack):
    def __init__(self, program=None):
        super().__init__()
        self._program = program

    def __enter__(self):
        with ExitStack() as stack:
            self.primary, self.replica = (stack.enter_context(Redis(program=self._program)) for _ in range(2))
            self.address = stack.enter_context(MovingAddress(self.primary))
            self.url = f"redis://127.0.0.1:{self.address.port}/0"
            self._follow()
            self.push(stack.pop_all())
        return self

    def detach_replica(self):
        """From now on it misses every deletion, which is the worst that a replica's lag can do."""
        eventually(lambda: self.replica.client.info("replication")["master_link_status"] == "up")
        self.replica.client.replicaof("NO", "ONE")

    def fail_over(self):
        """Demotes the primary, which keeps its connections, in favour of the detached replica."""
        self.primary, self.replica = self.replica, self.primary
        self._follow()
        self.address.target = self.primary

    def _follow(self):
        self.replica.client.replicaof("127.0.0.1", self.primary.port)
