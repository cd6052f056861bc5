"""The servers and request files that the benchmarks share. Each is set up when it is first needed."""

import sys
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from urllib.parse import quote

import redis

from benchmarks.commands import timed
from benchmarks.requests import NEXT_BASKET, sample_histories, write_requests
from buyagain.client import BasketRequest, Client
from tests.support.processes import Postgres, Redis, Service


class Bench(ExitStack):
    def __init__(self, data: Path, work: Path) -> None:
        super().__init__()
        self.data = data
        self.work = work
        self.sqlite_url = f"sqlite:///{work / 'buyagain.db'}"
        self.sampled_url = self.sqlite_url  # The customers for the requests are sampled from this database.
        work.mkdir(parents=True, exist_ok=True)

    @cached_property
    def postgres(self) -> Postgres:
        return self.enter_context(Postgres())

    @cached_property
    def redis(self) -> Redis:
        return self.enter_context(Redis())

    @cached_property
    def production(self) -> dict[str, str]:
        """The settings for Redis and for a Postgres database into which the data has been imported."""
        url = self.postgres.new_database()
        timed("import, Postgres", self.work, "import", self.data, database_url=url)
        self.postgres.vacuum_and_checkpoint(url)
        return {"database_url": url, "redis_url": self.redis.url}

    @cached_property
    def histories(self) -> dict[str, bytes]:
        """The histories of the sampled customers, by id."""
        return sample_histories(self.sampled_url)

    @cached_property
    def ids(self) -> Path:
        """A file of the sampled customers' ids, escaped for use in a URL."""
        path = self.work / "ids.txt"
        path.write_text("\n".join(quote(customer_id, safe="") for customer_id in self.histories))
        return path

    @cached_property
    def requests(self) -> dict[str, Path]:
        """The file of requests that wrk sends, by route."""
        return write_requests(self.sampled_url, self.histories, self.work)

    @property
    def basket_requests(self) -> Path:
        return self.requests[NEXT_BASKET]

    def reference_app(self, module: str) -> Service:
        """Returns a server for one of the simple FastAPI apps that the service is compared with."""
        redis_url = self.redis.url.removesuffix("/0") + "/1"  # Database 0 is the service's cache.
        with redis.Redis.from_url(redis_url) as client:
            client.mset(self.histories)
        program = sys.executable, "-m", "uvicorn", f"benchmarks.{module}:app", "--no-access-log", "--no-proxy-headers"
        settings = {"database_url": self.sampled_url, "redis_url": redis_url, "models_dir": self.work / "models"}
        return Service(program=program, cwd=Path(__file__).parents[1], **settings)

    def warm(self, service: Service) -> None:
        """Requests a basket for every sampled customer, which fills the service's cache."""
        with Client(service.url, timeout=60) as client:
            client.next_baskets((BasketRequest(user_id=customer_id) for customer_id in self.histories), top=1)
