"""Real servers on loopback, for the tests and the benchmarks: Postgres, Redis and buyagain itself."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil
import psycopg
import redis

BUYAGAIN = [sys.executable, "-m", "buyagain_cli"]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def eventually(check, seconds=120, ignoring=()):
    """The first true value that `check` gives."""
    deadline = time.monotonic() + seconds
    while True:
        with suppress(*ignoring):
            if result := check():
                return result
        assert time.monotonic() < deadline, f"still not so after {seconds} s"
        time.sleep(0.02)


def environment(**settings):
    """With only these settings, so that nothing reaches a database that the developer has configured."""
    others = {name: value for name, value in os.environ.items() if not name.upper().startswith("BUYAGAIN_")}
    return others | {f"BUYAGAIN_{name.upper()}": str(value) for name, value in settings.items()}


def buyagain(*arguments, cwd, **settings):
    command = [*BUYAGAIN, *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, env=environment(**settings), capture_output=True, text=True, timeout=900)


class Server:
    """A process and its children, which can be killed, frozen and started again on the same port."""

    not_up_yet = ()

    def __init__(self):
        self.folder, self.port = Path(tempfile.mkdtemp(prefix="buyagain-")), free_port()
        self.command, self.options, self.process = [], {}, None

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.folder, ignore_errors=True)

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def start(self):
        with (self.folder / "log").open("a") as log:
            options = {"cwd": self.folder, **self.options}
            self.process = subprocess.Popen(self.command, stdout=log, stderr=log, **options)

        def up():
            assert self.process.poll() is None, self.log
            return self.answers()

        eventually(up, 300, self.not_up_yet)

    def family(self):
        if self.process is None or self.process.poll() is not None:
            return []
        parent = psutil.Process(self.process.pid)
        return [parent, *parent.children(recursive=True)]

    def signal(self, number):
        family = self.family()
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)
        return family

    def kill(self):
        self.signal(signal.SIGSTOP)  # or a parent could start a child between the listing and the kill
        for process in self.signal(signal.SIGKILL):
            with suppress(psutil.NoSuchProcess):
                eventually(lambda process=process: process.status() == psutil.STATUS_ZOMBIE)
        if self.process:
            self.process.wait()

    @contextmanager
    def down(self):
        self.kill()
        try:
            yield
        finally:
            self.start()

    @contextmanager
    def frozen(self):
        self.signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.signal(signal.SIGCONT)


class Postgres(Server):
    not_up_yet = (psycopg.OperationalError,)

    @staticmethod
    def binaries():
        on_path = [Path(found).resolve() for found in [shutil.which("initdb")] if found]
        found = on_path or sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        return found[-1].parent if found else None

    def __init__(self):
        super().__init__()
        if os.geteuid() == 0:  # Postgres refuses to run as root
            self.options = {"user": "nobody"}
            shutil.chown(self.folder, "nobody")
        initdb = [
            self.binaries() / "initdb",
            "-D",
            "data",
            "-U",
            "shop",
            "-A",
            "trust",
            "-E",
            "UTF8",
            "--no-sync",
        ]
        subprocess.run([*initdb, "--no-locale"], cwd=self.folder, check=True, capture_output=True, **self.options)
        self.command = [
            self.binaries() / "postgres",
            "-D",
            "data",
            "-h",
            "127.0.0.1",
            "-k",
            "",
            "-p",
            str(self.port),
        ]

    def url(self, name="postgres"):
        return f"postgresql://shop:hunter2@127.0.0.1:{self.port}/{name}"

    def start(self):
        (self.folder / "data/postmaster.pid").unlink(missing_ok=True)
        super().start()

    def answers(self):
        psycopg.connect(self.url()).close()
        return True

    @staticmethod
    def settle(url):
        """Does now what Postgres would do in the background after an import."""
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute("VACUUM")
            connection.execute("CHECKPOINT")

    def new_database(self):
        name = f"shop_{secrets.token_hex(4)}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)


class Redis(Server):
    not_up_yet = (redis.ConnectionError,)

    @staticmethod
    def binary():
        return shutil.which("redis-server")

    def __init__(self):
        super().__init__()
        self.command = [self.binary(), "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.client = redis.Redis.from_url(self.url)

    def answers(self):
        return self.client.ping()


class Service(Server):
    not_up_yet = (httpx.TransportError,)

    def __init__(self, *arguments, cwd=None, program=(*BUYAGAIN, "serve"), **settings):
        super().__init__()
        self.command = [*program, "--port", str(self.port), *map(str, arguments)]
        self.options = {"env": environment(**settings), "cwd": cwd or self.folder}
        self.url = f"http://127.0.0.1:{self.port}"
        self.http = httpx.Client(base_url=self.url, timeout=30)

    def __exit__(self, *_):
        self.http.close()
        super().__exit__()

    def answers(self):
        return self.http.get("/healthz").is_success


class Dask(Server):
    """A scheduler, and two worker processes, each with its nanny."""

    not_up_yet = (OSError,)

    def __init__(self):
        super().__init__()
        self.address, self.workers = f"tcp://127.0.0.1:{self.port}", []
        self._local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        self.command = [sys.executable, "-m", "dask", "scheduler", "--port", str(self.port), *self._local]

    def answers(self):
        socket.create_connection(("127.0.0.1", self.port)).close()
        return True

    def start(self):
        super().start()
        self.add_workers(2)

    def add_workers(self, count):
        started = self.log.count("Registered to")
        command = [sys.executable, "-m", "dask", "worker", self.address, "--nthreads", "1", *self._local]
        with (self.folder / "log").open("a") as log:
            for _ in range(count):
                self.workers.append(subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log))
        eventually(lambda: self.log.count("Registered to") == started + count, 120)

    def kill_worker(self):
        """With its nanny, so that nothing takes its place."""
        nanny = self.workers.pop()
        for process in [nanny, *psutil.Process(nanny.pid).children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        nanny.wait()

    def __exit__(self, *_):
        while self.workers:
            self.kill_worker()
        super().__exit__()
