"""Starts buyagain's commands as forks of a process that has the libraries loaded.

Loading them takes longer than most commands on a small shop do, and the tests run hundreds.
"""

import multiprocessing
import os
import signal
import subprocess
import sys
from contextlib import suppress

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["tests.support.preloaded"])


class ForkedCommand:
    """Works like `subprocess.Popen`, but `stdout` and `stderr` are the paths of files to add to."""

    def __init__(self, arguments, cwd, env, stdout, stderr):
        self.args = arguments
        self._process = _CONTEXT.Process(target=_run, args=(arguments, cwd, env, stdout, stderr))
        self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    returncode = property(poll)

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.returncode is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode

    def send_signal(self, number):
        with suppress(ProcessLookupError):
            os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _run(arguments, cwd, env, stdout, stderr):
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    for path, descriptor in ((stdout, 1), (stderr, 2)):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT), descriptor)
    sys.argv = ["buyagain", *arguments]
    from buyagain_cli.main import main

    main()
