"""Fits the network on segments of the customers' histories."""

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
from buyagain_training.models.ensemble.factors import name_factors, purchase_counts, purchase_factors
from buyagain_training.models.ensemble.network import heads
from buyagain_training.models.ensemble.network.layers import Network
from buyagain_training.models.ensemble.network.scoring import NetworkScorer, device, one_thread
from buyagain_training.models.ensemble.network.sequences import BATCH_ROWS, MAX_STEPS, SequenceBatch, lay_out
from buyagain_training.runtime.parallel import in_batches
from buyagain_training.runtime.progress import step

_MAX_EPOCHS = 8
_MIN_BATCHES_PER_EPOCH = 40
# These two limits keep an account that a till shares from taking over an epoch.
_MAX_SEGMENTS_PER_CUSTOMER = 20
_MAX_SEGMENT_ROWS = 100_000
# Each batch of an update gets a thread, since the operations are too small to gain from threads themselves.
_BATCHES_PER_UPDATE = 2
_SCALER_BATCHES = 20  # The input scalers are fitted on this many batches.
_MIN_BUYERS_FOR_EMBEDDING = 30  # Products with fewer share one embedding.
_LEARNING_RATE = 6e-3
_WARM_UP_UPDATES = 30
_WEIGHT_DECAY, _EMBEDDING_WEIGHT_DECAY = 0.01, 0.1

Segments = list[Longs]  # Each holds consecutive orders of one customer.


def fit_network(training_set: TrainingSet, max_rows: int) -> NetworkScorer:
    """Trains on the known orders after each customer's first, and stops after reading `max_rows` candidates."""
    dataset, known, tables = training_set.dataset, training_set.known, training_set.earliest_tables
    batches = _plan_batches(dataset, known, max_rows)
    scaler_segments = [segment for batch in batches[:_SCALER_BATCHES] for segment in batch]
    network = _new_network(dataset, known, tables, _labelled(dataset, scaler_segments, tables)[0])
    parameters = list(network.parameters())
    optimiser = _optimiser(network)
    updates = list(in_chunks(batches, _BATCHES_PER_UPDATE))

    def learning_rate_factor(updates_done: int) -> float:
        return min((updates_done + 1) / _WARM_UP_UPDATES, 1 - updates_done / len(updates))

    def gradients(segments: Segments) -> tuple[torch.Tensor, ...]:
        batch, bought = _labelled(dataset, segments, tables)
        loss = heads.loss(network(batch), batch, torch.as_tensor(bought, device=device()))
        return torch.autograd.grad(loss / (_BATCHES_PER_UPDATE * BATCH_ROWS), parameters)

    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, learning_rate_factor)
    with step("Network", len(updates)) as advance, one_thread(), ThreadPoolExecutor(_BATCHES_PER_UPDATE) as pool:
        for update in updates:
            # The batches' gradients are added in a fixed order, so that the threads do not change the result.
            for parameter, first, *others in zip(parameters, *pool.map(gradients, update), strict=True):
                parameter.grad = sum(others, first)
            torch.nn.utils.clip_grad_norm_(parameters, 1.0)
            optimiser.step()
            schedule.step()
            advance(1)
    return NetworkScorer(network)


def _plan_batches(dataset: Dataset, known: Mask, max_rows: int) -> list[Segments]:
    """Returns the batches of all the epochs, up to the one that reaches `max_rows`."""
    random = np.random.default_rng(0)
    batches = [batch for _ in range(_MAX_EPOCHS) for batch in _epoch(dataset, known, random)]
    rows_read = np.cumsum([dataset.candidate_counts[np.concatenate(batch)].sum() for batch in batches])
    return batches[: rows_read.searchsorted(max_rows) + 1]


def _epoch(dataset: Dataset, known: Mask, random: np.random.Generator) -> list[Segments]:
    """Returns one epoch's batches, in random order."""
    orders = np.flatnonzero(known & has_past(dataset))
    customers = dataset.customers[orders]
    starts = _segment_starts(customers, len(dataset.ids), random)
    segments = np.split(orders, starts[1:])
    row_counts = np.add.reduceat(dataset.candidate_counts[orders], starts)
    kept = _sample_segments(customers[starts], row_counts, random)
    # Sorting by length keeps the padding in a batch small, and the noise gives each epoch other batches.
    lengths = np.diff(starts, append=len(orders))
    by_length = kept[np.argsort(lengths[kept] + 4 * random.random(len(kept)))]
    batch_rows = min(BATCH_ROWS, int(row_counts[kept].sum()) // _MIN_BATCHES_PER_EPOCH + 1)
    batches = in_batches(by_length, row_counts, batch_rows)
    return [[segments[index] for index in batches[number]] for number in random.permutation(len(batches))]


def _segment_starts(customers: Longs, customer_count: int, random: np.random.Generator) -> Longs:
    """Splits orders, given as the customer of each, into segments. A long history is split elsewhere in each epoch."""
    orders_after = customers.searchsorted(customers, "right") - 1 - np.arange(len(customers))
    is_long = np.bincount(customers)[customers] > MAX_STEPS
    shifts = random.integers(MAX_STEPS, size=customer_count)[customers] * is_long
    segment_numbers = (orders_after + shifts) // MAX_STEPS
    return np.flatnonzero(np.append(True, (np.diff(customers) != 0) | (np.diff(segment_numbers) != 0)))


def _sample_segments(customers: Longs, row_counts: Longs, random: np.random.Generator) -> Longs:
    """Returns the segments to keep. Heavy buyers have most of the rows, but their orders count no more than others.

    A segment is kept with probability sqrt(median rows / its rows), and less often if its customer has very many.
    """
    median_rows = np.median(row_counts)
    excess = np.maximum(np.bincount(customers)[customers] / _MAX_SEGMENTS_PER_CUSTOMER, 1)
    drawn = (random.random(len(row_counts)) * excess) ** 2 * row_counts < median_rows
    return np.flatnonzero(drawn & (row_counts <= max(_MAX_SEGMENT_ROWS, median_rows)))


def _labelled(dataset: Dataset, segments: Segments, tables: ProductTables) -> tuple[SequenceBatch, Floats]:
    """Returns the network's input, and for each of its product-level rows whether the product was bought."""
    batch = lay_out([[query_for(dataset, order, tables) for order in segment.tolist()] for segment in segments])
    bought = np.zeros(len(batch.product_inputs), np.float32)
    for segment, keys, rows_by_step in zip(segments, batch.keys, batch.rows, strict=True):
        for order, rows in zip(segment.tolist(), rows_by_step, strict=True):
            bought[rows] = among(keys[: len(rows)], dataset.products_of(order))
    return batch, bought


def _new_network(dataset: Dataset, known: Mask, tables: ProductTables, sample: SequenceBatch) -> Network:
    """Returns an untrained network, with its input scalers fitted on the sample."""
    pretrained = np.hstack([tables.vectors, purchase_factors(dataset, known), name_factors(dataset.texts.words)])
    buyers = np.bincount(purchase_counts(dataset, known).indices, minlength=len(pretrained))
    has_embedding = buyers >= _MIN_BUYERS_FOR_EMBEDDING
    product_codes = has_embedding.cumsum() * has_embedding
    codes = np.column_stack([product_codes, tables.aisles, tables.departments])
    torch.manual_seed(0)
    network = Network(torch.from_numpy(pretrained), torch.from_numpy(codes))
    network.scale_products.fit(torch.from_numpy(sample.product_inputs))
    network.scale_orders.fit(torch.from_numpy(sample.order_inputs))
    return network.to(device())


def _optimiser(network: Network) -> torch.optim.Optimizer:
    embeddings = list(network.vectors.parameters())
    others = [parameter for name, parameter in network.named_parameters() if not name.startswith("vectors")]
    groups = [
        {"params": embeddings, "weight_decay": _EMBEDDING_WEIGHT_DECAY},
        {"params": others, "weight_decay": _WEIGHT_DECAY},
    ]
    return torch.optim.AdamW(groups, _LEARNING_RATE, betas=(0.9, 0.99), fused=True)
