"""Real servers on loopback, for the tests and the benchmarks: Postgres, Redis, Dask and buyagain itself."""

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

from tests.support.forking import ForkedCommand

BUYAGAIN = [sys.executable, "-m", "buyagain_cli"]
_SERVE = *BUYAGAIN, "serve"
# The benchmarks measure a command's start and its memory, so only the tests fork it.
_MAY_FORK = "PYTEST_VERSION" in os.environ


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def program_path(name):
    """Skips the test if the program is not installed. Debian puts servers in /usr/sbin, which may not be on PATH."""
    path = shutil.which(name) or shutil.which(name, path="/usr/sbin")
    if not path:
        import pytest  # The benchmarks use this module too.

        pytest.skip(f"{name} is not installed")
    return path


def eventually(check, seconds=120, ignoring=(), pause=0.02):
    """Calls `check` until it returns a true value, and returns that. Exceptions in `ignoring` count as false."""
    deadline = time.monotonic() + seconds
    while True:
        with suppress(*ignoring):
            if result := check():
                return result
        assert time.monotonic() < deadline, f"still not so after {seconds} s"
        time.sleep(pause)


def environment(**settings):
    """Drops the developer's own BUYAGAIN_* variables and adds these settings, so that no test uses a real database."""
    others = {name: value for name, value in os.environ.items() if not name.upper().startswith("BUYAGAIN_")}
    return others | {f"BUYAGAIN_{name.upper()}": str(value) for name, value in settings.items()}


def buyagain(*arguments, cwd, **settings):
    arguments, env = list(map(str, arguments)), environment(**settings)
    if not _MAY_FORK:
        return subprocess.run([*BUYAGAIN, *arguments], cwd=cwd, env=env, capture_output=True, text=True, timeout=900)
    with tempfile.TemporaryDirectory() as folder:
        outputs = Path(folder, "stdout"), Path(folder, "stderr")
        returncode = ForkedCommand(arguments, cwd, env, *outputs).wait(900)
        return subprocess.CompletedProcess(arguments, returncode, *(path.read_text() for path in outputs))


class Server:
    """A process and its children, which can be killed, frozen and started again on the same port."""

    startup_errors = ()  # These are the exceptions that `is_up` may raise while the server is still starting.

    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="buyagain-"))
        self.port = free_port()
        self.command = []
        self.options = {}
        self.process = None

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

    def avoid_root(self):
        """For the programs that refuse to run as root."""
        if os.geteuid() == 0:
            self.options = {"user": "nobody"}
            shutil.chown(self.folder, "nobody")

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def launch(self, log_path):
        with log_path.open("a") as log:
            return subprocess.Popen(self.command, stdout=log, stderr=log, **{"cwd": self.folder, **self.options})

    def start(self):
        self.process = self.launch(self.folder / "log")

        def has_started():
            assert self.process.poll() is None, self.log
            return self.is_up()

        eventually(has_started, seconds=900, ignoring=self.startup_errors)

    def process_tree(self):
        """Returns the server's process, followed by all its descendants."""
        if self.process is None or self.process.poll() is not None:
            return []
        parent = psutil.Process(self.process.pid)
        return [parent, *parent.children(recursive=True)]

    def signal(self, number):
        """Sends the signal to the whole process tree, and returns its processes."""
        processes = self.process_tree()
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)
        return processes

    def kill(self):
        # Freeze the processes first, or one could start a child between the listing and the kill.
        self.signal(signal.SIGSTOP)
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
    startup_errors = (psycopg.OperationalError,)

    @staticmethod
    def binaries():
        """Returns the folder of Postgres's programs, or None if it is not installed."""
        if on_path := shutil.which("initdb"):
            return Path(on_path).resolve().parent
        installed = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        return installed[-1].parent if installed else None

    def __init__(self, standby_of=None):
        super().__init__()
        self.avoid_root()
        if standby_of:
            self.copy_from(standby_of)
        else:
            self._run("initdb", "-U", "shop", "-A", "trust", "-E", "UTF8", "--no-locale")
        self.command = [self.binaries() / "postgres", "-D", "data", "-h", "127.0.0.1", "-k", "", "-p", str(self.port)]

    def _run(self, program, *arguments):
        command = [self.binaries() / program, "-D", "data", "--no-sync", *arguments]
        subprocess.run(command, cwd=self.folder, check=True, capture_output=True, **self.options)

    def copy_from(self, primary):
        """Makes this server, which is not running, a standby of the other."""
        shutil.rmtree(self.folder / "data", ignore_errors=True)
        self._run("pg_basebackup", "-d", primary.url(), "--write-recovery-conf", "--checkpoint=fast", "--no-manifest")

    def sql(self, statement):
        """Returns the first value of the result, if it has any."""
        with psycopg.connect(self.url(), autocommit=True) as connection:
            cursor = connection.execute(statement)
            row = cursor.fetchone() if cursor.description else None
            return row and row[0]

    def configure(self, name, value):
        self.sql(f"ALTER SYSTEM SET {name} = '{value}'")
        self.sql("SELECT pg_reload_conf()")

    def url(self, name="postgres"):
        return f"postgresql://shop:hunter2@127.0.0.1:{self.port}/{name}"

    def start(self):
        (self.folder / "data/postmaster.pid").unlink(missing_ok=True)
        super().start()

    def is_up(self):
        psycopg.connect(self.url()).close()
        return True

    @staticmethod
    def vacuum_and_checkpoint(url):
        """Does at once what Postgres would do in the background after an import, so that it cannot skew a timing."""
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute("VACUUM")
            connection.execute("CHECKPOINT")

    def new_database(self):
        name = f"shop_{secrets.token_hex(4)}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)


class Redis(Server):
    startup_errors = (redis.ConnectionError,)

    @staticmethod
    def binary():
        return shutil.which("redis-server")

    def __init__(self, *options, program=None):
        super().__init__()
        self.command = [program or self.binary(), "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        self.command += ["--repl-diskless-sync-delay", "0", *options]
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.client = redis.Redis.from_url(self.url)

    def is_up(self):
        return self.client.ping()


class Service(Server):
    startup_errors = (httpx.TransportError,)

    def __init__(self, *arguments, cwd=None, program=_SERVE, **settings):
        super().__init__()
        self._is_forked = _MAY_FORK and program == _SERVE and "--workers" not in arguments
        self.command = [*program, "--port", str(self.port), *map(str, arguments)]
        self.options = {"env": environment(**settings), "cwd": cwd or self.folder}
        self.url = f"http://127.0.0.1:{self.port}"
        self.http = httpx.Client(base_url=self.url, timeout=30)

    def __exit__(self, *_):
        self.http.close()
        super().__exit__()

    def launch(self, log_path):
        if not self._is_forked:
            return super().launch(log_path)
        return ForkedCommand(self.command[len(BUYAGAIN) :], stdout=log_path, stderr=log_path, **self.options)

    def is_up(self):
        return self.http.get("/healthz").is_success


class Dask(Server):
    """A scheduler, and two worker processes, each with its nanny."""

    startup_errors = (OSError,)

    def __init__(self):
        super().__init__()
        self.address = f"tcp://127.0.0.1:{self.port}"
        self.workers = []
        self._local_only = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        self.command = [sys.executable, "-m", "dask", "scheduler", "--port", str(self.port), *self._local_only]

    def is_up(self):
        socket.create_connection(("127.0.0.1", self.port)).close()
        return True

    def start(self):
        super().start()
        self.add_workers(2)

    def add_workers(self, count):
        started = self.log.count("Registered to")
        command = [sys.executable, "-m", "dask", "worker", self.address, "--nthreads", "1", *self._local_only]
        with (self.folder / "log").open("a") as log:
            for _ in range(count):
                self.workers.append(subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log))
        eventually(lambda: self.log.count("Registered to") == started + count, 120)

    def kill_worker(self):
        """Kills a worker together with its nanny, so that it is not restarted."""
        nanny = self.workers.pop()
        for process in [nanny, *psutil.Process(nanny.pid).children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        nanny.wait()

    def __exit__(self, *_):
        while self.workers:
            self.kill_worker()
        super().__exit__()
