"""The pool of worker processes."""

import signal

import pytest

from buyagain.errors import UnavailableError
from buyagain_training.runtime.parallel import processes


def test_processes_keep_the_order_and_read_little_ahead():
    read = []
    with processes(2) as parallel_map:
        results = parallel_map(abs, (read.append(number) or -number for number in range(50)))
        assert next(results) == 0
        assert len(read) < 10
        assert list(results) == list(range(1, 50))


def test_a_killed_process_is_explained():
    with pytest.raises(UnavailableError, match="killed"), processes(2) as parallel_map:
        list(parallel_map(signal.raise_signal, [signal.SIGKILL]))
