"""What the benchmarks share. Each server starts when it is first needed."""

import sys
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from urllib.parse import quote

import redis

from benchmarks.commands import timed
from benchmarks.requests import NEXT_BASKET, sample_of, write_requests
from buyagain.client import BasketRequest, Client
from tests.support.processes import Postgres, Redis, Service


class Bench(ExitStack):
    def __init__(self, data: Path, work: Path) -> None:
        super().__init__()
        self.data, self.work = data, work
        self.sqlite_url = self.sampled_url = f"sqlite:///{work / 'buyagain.db'}"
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
        self.postgres.settle(url)
        return {"database_url": url, "redis_url": self.redis.url}

    @cached_property
    def histories(self) -> dict[str, bytes]:
        """Of the customers that requests are about."""
        return sample_of(self.sampled_url)

    @cached_property
    def ids(self) -> Path:
        """A file of their ids, escaped for a URL."""
        path = self.work / "ids.txt"
        path.write_text("\n".join(quote(one, safe="") for one in self.histories))
        return path

    @cached_property
    def requests(self) -> dict[str, Path]:
        """For wrk, by route."""
        return write_requests(self.sampled_url, self.histories, self.work)

    @property
    def basket_requests(self) -> Path:
        return self.requests[NEXT_BASKET]

    def peer(self, module: str) -> Service:
        """One of the FastAPI apps that the service is measured against."""
        with redis.Redis.from_url(url := f"{self.redis.url[:-1]}1") as own:  # a database apart from the cache
            own.mset(self.histories)
        program = sys.executable, "-m", "uvicorn", f"benchmarks.{module}:app", "--no-access-log", "--no-proxy-headers"
        settings = {"database_url": self.sampled_url, "models_dir": self.work / "models"}
        return Service(program=program, cwd=Path(__file__).parents[1], redis_url=url, **settings)

    def warm(self, service: Service) -> None:
        with Client(service.url, timeout=60) as client:
            client.next_baskets((BasketRequest(user_id=one) for one in self.histories), top=1)
