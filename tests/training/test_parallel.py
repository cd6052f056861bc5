import signal

import pytest

from buyagain.errors import UnavailableError
from buyagain_training.runtime.parallel import processes


def test_processes_keep_the_order_and_read_little_ahead():
    drawn = []
    with processes(2) as each:
        results = each(abs, (drawn.append(number) or -number for number in range(50)))
        assert next(results) == 0
        assert len(drawn) < 10
        assert list(results) == list(range(1, 50))


def test_a_killed_process_is_explained():
    with pytest.raises(UnavailableError, match="killed"), processes(2) as each:
        list(each(signal.raise_signal, [signal.SIGKILL]))
