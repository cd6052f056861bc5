"""Scores candidates with a fitted network."""

from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from itertools import groupby
from typing import NamedTuple

import numpy as np
import torch

from buyagain.engine.history import unpack
from buyagain.engine.kernel import Floats
from buyagain_training.data.candidates import CandidateBatch, Query
from buyagain_training.models.ensemble.network import heads
from buyagain_training.models.ensemble.network.layers import Network
from buyagain_training.models.ensemble.network.sequences import BATCH_ROWS, MAX_STEPS, lay_out
from buyagain_training.runtime.parallel import in_batches

# Where a history is longer than its segment, the first steps have too little context to answer a query.
_WARM_UP_STEPS = MAX_STEPS // 3


class _Segment(NamedTuple):
    steps: list[Query]
    answers: dict[int, int]  # The step that answers each query, by the query's index in the batch, latest first.


def device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@contextmanager
def one_thread() -> Iterator[None]:
    """Limits PyTorch to one thread, for callers that run a batch on each core.

    The setting is OpenMP's, which LightGBM shares, so it has to be restored afterwards.
    """
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


class NetworkScorer:
    outputs = heads.OUTPUTS

    def __init__(self, network: Network) -> None:
        self._network = network.to(device()).eval()

    @classmethod
    def load(cls, saved: bytes) -> "NetworkScorer":
        state = {name: torch.from_numpy(array) for name, array in np.load(BytesIO(saved)).items()}
        network = Network(state["facts"], state["codes"])
        network.load_state_dict(state)
        return cls(network)

    def save(self) -> bytes:
        arrays = {name: tensor.cpu().numpy() for name, tensor in self._network.state_dict().items()}
        file = BytesIO()
        np.savez(file, allow_pickle=False, **arrays)
        return file.getvalue()

    def __call__(self, batch: CandidateBatch) -> Floats:
        scores = np.zeros((len(batch.keys), len(self.outputs)), np.float32)
        spans, row_counts = batch.spans(), np.diff(batch.bounds)
        # Segments of about the same length are scored together, so that little is padding.
        segments = sorted(_segments_for(batch), key=lambda segment: len(segment.steps))
        # A segment's size is estimated from the rows of its latest query.
        sizes = np.array([len(segment.steps) * row_counts[next(iter(segment.answers))] for segment in segments])
        for indices in in_batches(np.arange(len(segments)), sizes, BATCH_ROWS):
            sequences = lay_out([segments[index].steps for index in indices])
            with torch.inference_mode(), one_thread():
                outputs = heads.outputs(self._network(sequences), sequences).cpu().numpy()
            for index, rows_by_step in zip(indices, sequences.rows, strict=True):
                for query, step in segments[index].answers.items():
                    span = spans[query]
                    scores[span] = outputs[rows_by_step[step][batch.positions[span]]]
        return scores


def _segments_for(batch: CandidateBatch) -> Iterator[_Segment]:
    """Covers the batch's queries with segments. One segment answers as many of a customer's queries as it can."""
    with_candidates = np.flatnonzero(np.diff(batch.bounds)).tolist()
    for _, indices in groupby(with_candidates, key=lambda index: batch.customers[index]):
        pending = sorted(indices, key=lambda index: batch.queries[index].at)
        while pending:
            steps, first_usable = _steps_up_to(batch.queries[pending[-1]])
            step_by_time: dict[tuple[int, int], int] = {}
            for step in range(first_usable, len(steps)):
                step_by_time.setdefault((steps[step].at, steps[step].offset), step)
            answers = {}
            while pending:
                query = batch.queries[pending[-1]]
                if (query.at, query.offset) not in step_by_time:
                    break
                answers[pending.pop()] = step_by_time[query.at, query.offset]
            yield _Segment(steps, answers)


def _steps_up_to(query: Query) -> tuple[list[Query], int]:
    """Returns the steps of the segment that ends with this query, and the first that may answer a query."""
    past = unpack(query.history, query.at)
    has_past = past.times > past.times[0]
    times = [
        *zip(past.times[has_past].tolist(), past.offsets[has_past].tolist(), strict=True),
        (query.at, query.offset),
    ]
    steps = [query._replace(at=at, offset=offset) for at, offset in times[-MAX_STEPS:]]
    return steps, 0 if len(times) <= MAX_STEPS else _WARM_UP_STEPS
