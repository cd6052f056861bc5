"""Scores sheets with a fitted network."""

from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from itertools import groupby

import numpy as np
import torch

from buyagain.engine.history import unpack
from buyagain.engine.kernel import Floats
from buyagain_training.data.candidates import CandidateBatch, Query
from buyagain_training.models.ensemble.network import heads
from buyagain_training.models.ensemble.network.layers import Network
from buyagain_training.models.ensemble.network.windows import BATCH_ROWS, WINDOW, lay_out
from buyagain_training.runtime.parallel import in_batches


def device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@contextmanager
def one_thread() -> Iterator[None]:
    """Callers run a batch on each core. The setting is OpenMP's, so LightGBM needs it back afterwards."""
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
        file = BytesIO()
        np.savez(
            file, allow_pickle=False, **{name: one.cpu().numpy() for name, one in self._network.state_dict().items()}
        )
        return file.getvalue()

    def __call__(self, batch: CandidateBatch) -> Floats:
        scores, spans = np.zeros((len(batch.keys), len(self.outputs)), np.float32), batch.spans()
        windows = sorted(_windows_for(batch), key=lambda window: len(window[0]))
        sizes = np.array([len(queries) * len(batch.places[spans[asked[0][0]]]) for queries, asked in windows])
        for some in in_batches(np.arange(len(windows)), sizes, BATCH_ROWS):
            sequences = lay_out([windows[one][0] for one in some])
            with torch.inference_mode(), one_thread():
                outputs = heads.outputs(self._network(sequences), sequences).cpu().numpy()
            for rows, one in zip(sequences.rows, some, strict=True):
                for query, position in windows[one][1]:
                    scores[spans[query]] = outputs[rows[position][batch.places[spans[query]]]]
        return scores


def _windows_for(batch: CandidateBatch) -> Iterator[tuple[list[Query], list[tuple[int, int]]]]:
    """Each with the numbers of the sheet's moments that it answers, and their positions in it."""
    with_rows = np.flatnonzero(np.diff(batch.bounds)).tolist()
    for _, numbers in groupby(with_rows, batch.customers.__getitem__):
        asked = sorted(numbers, key=lambda number: batch.queries[number].at)
        while asked:
            last = batch.queries[asked[-1]]
            past = unpack(last.history, last.at)
            later = past.times > past.times[0]
            clocks = [*zip(past.times[later].tolist(), past.offsets[later].tolist(), strict=True), last[1:3]]
            clocks, whole = clocks[-WINDOW:], len(clocks) <= WINDOW
            # An early step of a window has little before it, so it is answered by another that ends there.
            positions = {clock: i for i, clock in reversed(list(enumerate(clocks))) if whole or i >= WINDOW // 3}
            answered = []
            while asked and (clock := batch.queries[asked[-1]][1:3]) in positions:
                answered.append((asked.pop(), positions[clock]))
            yield [last._replace(at=at, offset=offset) for at, offset in clocks], answered
