"""Fits the network on windows of known orders."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch

from buyagain.chunks import in_chunks
from buyagain.engine.basket.choice import among
from buyagain.engine.kernel import Floats, Longs, Mask
from buyagain.engine.reorder.features import ProductTables
from buyagain_training.data.candidates import query_for
from buyagain_training.data.dataset import Dataset
from buyagain_training.data.splits import has_past
from buyagain_training.data.training_set import TrainingSet
from buyagain_training.models.ensemble.factors import name_factors, purchase_factors
from buyagain_training.models.ensemble.network import heads
from buyagain_training.models.ensemble.network.layers import Network
from buyagain_training.models.ensemble.network.scoring import NetworkScorer, device, one_thread
from buyagain_training.models.ensemble.network.windows import BATCH_ROWS, WINDOW, Batch, lay_out
from buyagain_training.runtime.parallel import in_batches
from buyagain_training.runtime.progress import step

_MAX_EPOCHS = 8
_MAX_WINDOWS, _LARGEST_WINDOW = 20, 100_000  # of a customer in an epoch, and in rows; a till has more
_MIN_BATCHES = 40  # in an epoch
_AT_ONCE = 2  # batches to an update, each on a thread: the operations are too small to gain from threads themselves
_MIN_BUYERS = 30  # of a product with a learned vector of its own
_LEARNING_RATE, _DECAY, _VECTOR_DECAY = 6e-3, 0.01, 0.1

Windows = list[Longs]  # of orders


def fit_network(training_set: TrainingSet, max_rows: int) -> NetworkScorer:
    """Every known order after a customer's first is an example. It stops after reading `max_rows` candidates."""
    dataset, known, tables, random = (
        training_set.dataset,
        training_set.known,
        training_set.earliest_tables,
        np.random.default_rng(0),
    )
    plan = [batch for _ in range(_MAX_EPOCHS) for batch in _epoch(dataset, known, random)]
    rows = np.cumsum([dataset.candidate_counts[np.concatenate(batch)].sum() for batch in plan])
    plan = plan[: rows.searchsorted(max_rows) + 1]
    network = _untrained(
        dataset, known, tables, _labelled(dataset, [one for some in plan[:20] for one in some], tables)[0]
    )
    parameters = dict(network.named_parameters())
    groups = [
        {
            "params": [one for name, one in parameters.items() if name.startswith("vectors") == own],
            "weight_decay": decay,
        }
        for own, decay in ((True, _VECTOR_DECAY), (False, _DECAY))
    ]
    optimiser = torch.optim.AdamW(groups, _LEARNING_RATE, (0.9, 0.99), fused=True)
    updates = list(in_chunks(plan, _AT_ONCE))
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda done: min((done + 1) / 30, 1 - done / len(updates)))

    def gradients(windows: Windows) -> tuple[torch.Tensor, ...]:
        batch, bought = _labelled(dataset, windows, tables)
        loss = heads.loss(network(batch), batch, torch.as_tensor(bought, device=device()))
        return torch.autograd.grad(loss / (_AT_ONCE * BATCH_ROWS), list(parameters.values()))

    with step("Network", len(updates)) as advance, one_thread(), ThreadPoolExecutor(_AT_ONCE) as pool:
        for batches in updates:
            for parameter, first, *others in zip(parameters.values(), *pool.map(gradients, batches), strict=True):
                parameter.grad = sum(others, first)
            torch.nn.utils.clip_grad_norm_(parameters.values(), 1.0)
            optimiser.step()
            schedule.step()
            advance(1)
    return NetworkScorer(network)


def _epoch(dataset: Dataset, known: Mask, random: np.random.Generator) -> list[Windows]:
    """Batches, in random order. A batch's windows are about as long as each other, so little is padding."""
    orders = np.flatnonzero(known & has_past(dataset))
    customers = dataset.customers[orders]
    from_last = customers.searchsorted(customers, "right") - 1 - np.arange(len(orders))
    long = np.bincount(customers)[customers] > WINDOW
    numbers = (from_last + random.integers(WINDOW, size=len(dataset.customer_hashes))[customers] * long) // WINDOW
    starts = np.flatnonzero(np.append(True, (np.diff(customers) != 0) | (np.diff(numbers) != 0)))
    windows, rows = np.split(orders, starts[1:]), np.add.reduceat(dataset.candidate_counts[orders], starts)
    # Heavy buyers have most of the rows, but an order of theirs counts no more than any other.
    crowd = np.maximum(np.bincount(customers[starts])[customers[starts]] / _MAX_WINDOWS, 1)
    chosen = (random.random(len(rows)) * crowd) ** 2 * rows < np.median(rows)
    kept = np.flatnonzero(chosen & (rows <= max(_LARGEST_WINDOW, np.median(rows))))
    queue = kept[np.argsort(np.diff(starts, append=len(orders))[kept] + 4 * random.random(len(kept)))]
    batches = in_batches(queue, rows, min(BATCH_ROWS, int(rows[kept].sum()) // _MIN_BATCHES + 1))
    return [[windows[one] for one in batches[number]] for number in random.permutation(len(batches))]


def _labelled(dataset: Dataset, windows: Windows, tables: ProductTables) -> tuple[Batch, Floats]:
    batch = lay_out([[query_for(dataset, order, tables) for order in window.tolist()] for window in windows])
    bought = np.zeros(len(batch.product_inputs), np.float32)
    for window, keys, rows in zip(windows, batch.keys, batch.rows, strict=True):
        for order, where in zip(window.tolist(), rows, strict=True):
            bought[where] = among(keys[: len(where)], dataset.products_of(order))
    return batch, bought


def _untrained(dataset: Dataset, known: Mask, tables: ProductTables, sample: Batch) -> Network:
    facts = np.hstack([tables.vectors, purchase_factors(dataset, known), name_factors(dataset.texts.words)])
    common = np.bincount(dataset.purchases(known).indices, minlength=len(facts)) >= _MIN_BUYERS
    codes = np.column_stack([common.cumsum() * common, tables.aisles, tables.departments])
    torch.manual_seed(0)
    network = Network(torch.from_numpy(facts), torch.from_numpy(codes))
    network.scale_products.fit(torch.from_numpy(sample.product_inputs))
    network.scale_orders.fit(torch.from_numpy(sample.order_inputs))
    return network.to(device())
