"""Fits the reorder forest on a cluster.

The trainer, which is the process that runs the command, chooses the target orders. The workers make their rows and
keep them. The trainer gets back a sample, for the other forests.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain, islice

from distributed import Future

from buyagain.bundle.manifest import Split
from buyagain.inference.catalogue import left_out_mask
from buyagain.store.opening import Address, database_at
from buyagain_training.data.candidates import plan_batches
from buyagain_training.data.matrix import TrainingMatrix
from buyagain_training.data.training_set import Fold, TrainingSet
from buyagain_training.distributed.connection import Cluster
from buyagain_training.distributed.gbdt import RemoteBlock, boost
from buyagain_training.distributed.matrices import PlannedBatch, SharedInputs, extra_rows, planned_rows, row_count
from buyagain_training.models.basket_model import MAX_BASKET_ROWS
from buyagain_training.models.gbdt import GbdtParams, GbdtScorer
from buyagain_training.presets import Preset
from buyagain_training.runtime.progress import note, step

_CUSTOMERS_PER_TASK = 1_000
_BYTES_PER_FEATURE = 4
# The planned rows may take the first share of the workers' memory, and extra rows are added up to the second.
# Both are small because LightGBM copies the rows.
_MAX_PLANNED_SHARE, _FILL_SHARE = 0.25, 0.2


class DaskBackend:
    """The `TrainingBackend` for a Dask cluster."""

    def __init__(self, cluster: Cluster, address: Address) -> None:
        self._cluster, self._address = cluster, address
        self._blocks_by_fold: dict[int, list[RemoteBlock]] = {}
        self._extra_blocks: list[RemoteBlock] = []  # These are of customers outside the trainer's sample.

    def max_rows(self, preset: Preset) -> int:
        """Returns the preset's limit, unless the workers would run out of memory."""
        return min(preset.max_rows, int(self._rows_fitting(_MAX_PLANNED_SHARE, preset.columns)))

    def with_rows(self, training_set: TrainingSet, split: Split) -> TrainingSet:
        self._cluster.await_workers()
        sampled_share = training_set.dataset.sampling.share
        tables = [window.tables for window in training_set.validation.windows]
        left_out = left_out_mask(training_set.dataset.catalogue, training_set.dataset.left_out)
        inputs = SharedInputs(self._address, tables, training_set.columns, split, sampled_share, left_out)
        shared = self._cluster.client.scatter(inputs, broadcast=True, hash=False)

        tasks = {fold.number: self._submit_planned(training_set, fold, shared) for fold in training_set.folds}
        blocks = iter(self._await_blocks("Features, on the cluster", list(chain.from_iterable(tasks.values()))))
        self._blocks_by_fold = {number: list(islice(blocks, len(fold_tasks))) for number, fold_tasks in tasks.items()}
        planned = sum(block.size for fold_blocks in self._blocks_by_fold.values() for block in fold_blocks)
        if sampled_share < 1:
            extra_tasks = self._submit_extra(training_set, shared, planned)
            self._extra_blocks = self._await_blocks("Further customers", extra_tasks)
        extra = sum(block.size for block in self._extra_blocks)

        # The trainer needs all of the validation fold, and as much of the others as the basket forest reads.
        train_share = MAX_BASKET_ROWS / max(planned, 1)
        folds = [
            fold._replace(rows=self._fetch_sample(fold, 1 if fold is training_set.validation else train_share))
            for fold in training_set.folds
        ]
        training_set = replace(training_set, folds=folds)
        of_them = f", {extra:,} of them from customers beyond the sample" if extra else ""
        note(f"The workers hold {planned + extra:,} rows{of_them}.")
        return replace(training_set, remote_rows=planned + extra - training_set.row_count)

    def fit(self, training_set: TrainingSet, params: GbdtParams, on_tree: Callable[[], None]) -> GbdtScorer:
        train = [block for fold in training_set.folds[1:] for block in self._blocks_by_fold[fold.number]]
        train += self._extra_blocks
        text = boost(self._cluster, params, training_set.columns, train, training_set.validation.rows)
        # The workers do not report each tree, so the progress bar catches up at the end.
        for _ in range(params.num_iterations):
            on_tree()
        return GbdtScorer(text)

    def _rows_fitting(self, memory_share: float, columns: Sequence[str]) -> float:
        return self._cluster.memory() * memory_share / (_BYTES_PER_FEATURE * len(columns))

    def _submit_planned(self, training_set: TrainingSet, fold: Fold, shared: Future) -> list[Future]:
        dataset, tasks = training_set.dataset, []
        for targets in plan_batches(dataset, fold.windows):
            customer_ids = [dataset.ids[target.customer] for target in targets]
            tasks.append(self._cluster.submit(planned_rows, shared, PlannedBatch(customer_ids, targets)))
        return tasks

    def _submit_extra(self, training_set: TrainingSet, shared: Future, planned: int) -> list[Future]:
        """Asks for rows from the customers outside the sample: evenly spaced chunks of them, as many as fit."""
        sampled_share = training_set.dataset.sampling.share
        other_customers = len(training_set.dataset.ids) * (1 - sampled_share) / sampled_share
        # Each of them gives one target order, which has about as many rows as a planned one.
        rows_of_all = other_customers * planned / training_set.target_count
        rows_free = self._rows_fitting(_FILL_SHARE, training_set.columns) - planned
        share_of_chunks = rows_free / max(rows_of_all, 1)
        tasks, previous_id, credit = [], "", 0.0
        for ids in database_at(self._address).customers_in_chunks(_CUSTOMERS_PER_TASK):
            credit += share_of_chunks
            if credit >= 1:
                tasks.append(self._cluster.submit(extra_rows, shared, previous_id, len(ids)))
                credit -= 1
            previous_id = ids[-1]
        return tasks

    def _await_blocks(self, title: str, tasks: Sequence[Future]) -> list[RemoteBlock]:
        """Waits for the tasks' rows, and fetches only their number."""
        sizes = [self._cluster.submit(row_count, task) for task in tasks]
        blocks = []
        with step(title, len(tasks)) as advance:
            for task, size in zip(tasks, sizes, strict=True):
                blocks.append(RemoteBlock(task, self._cluster.result(size)))
                advance(1)
        return blocks

    def _fetch_sample(self, fold: Fold, share: float) -> list[TrainingMatrix]:
        blocks = self._blocks_by_fold[fold.number]
        tasks = [self._cluster.submit(TrainingMatrix.sample, block.rows, share) for block in blocks if block.size]
        return list(map(self._cluster.result, tasks))
