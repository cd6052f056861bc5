"""What the benchmarks share. Each server starts when it is first needed."""

from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from urllib.parse import quote

from benchmarks.commands import timed
from buyagain.client import BasketRequest, Client
from tests.processes import Postgres, Redis, Service


class Bench(ExitStack):
    def __init__(self, data: Path, work: Path) -> None:
        super().__init__()
        self.data, self.work = data, work
        self.sqlite_url = f"sqlite:///{work / 'buyagain.db'}"
        work.mkdir(parents=True, exist_ok=True)

    @cached_property
    def postgres(self) -> Postgres:
        return self.enter_context(Postgres())

    @cached_property
    def redis(self) -> Redis:
        return self.enter_context(Redis())

    @cached_property
    def production(self) -> dict[str, str]:
        """Settings for Postgres, with the data in it, and Redis."""
        url = self.postgres.new_database()
        timed("import, Postgres", self.work, "import", self.data, database_url=url)
        return {"database_url": url, "redis_url": self.redis.url}

    @cached_property
    def histories(self) -> dict[str, bytes]:
        from buyagain.store.opening import open_database

        with open_database(self.sqlite_url) as database:
            return dict(database.all_histories())

    @cached_property
    def ids(self) -> Path:
        """A file of all customers' ids, escaped for a URL."""
        path = self.work / "ids.txt"
        path.write_text("\n".join(quote(one, safe="") for one in self.histories))
        return path

    @cached_property
    def basket_requests(self) -> Path:
        """For wrk."""
        path = self.work / "baskets.txt"
        path.write_text("\n".join(f"/users/{one}/next-basket" for one in self.ids.read_text().split()))
        return path

    def warm(self, service: Service) -> None:
        with Client(service.url, timeout=60) as client:
            client.next_baskets((BasketRequest(user_id=one) for one in self.histories), top=1)
