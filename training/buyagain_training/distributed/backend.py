"""The reorder forest on a cluster. The trainer chooses the cuts, and gets back a sample of the rows."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice

from distributed import Future

from buyagain.bundle.manifest import Split
from buyagain.store.opening import Address, database_at
from buyagain_training.data.candidates import plan_batches
from buyagain_training.data.matrix import TrainingMatrix
from buyagain_training.data.training_set import TrainingSet
from buyagain_training.distributed.connection import Cluster
from buyagain_training.distributed.gbdt import Block, boost
from buyagain_training.distributed.matrices import Planned, SharedInputs, further_rows, planned_rows, size_of
from buyagain_training.models.basket_model import MAX_ROWS
from buyagain_training.models.gbdt import GbdtParams, GbdtScorer
from buyagain_training.presets import Preset
from buyagain_training.runtime.progress import note, step

_CUSTOMERS = 1_000  # in a task
_BYTES = 4  # of a feature
# Shares of the workers' memory, for all the rows and for the planned ones. LightGBM copies them.
_FOR_ROWS, _AT_MOST = 0.2, 0.25


class DaskBackend:
    def __init__(self, cluster: Cluster, address: Address) -> None:
        self._cluster, self._address = cluster, address
        self._by_fold: dict[int, list[Block]] = {}
        self._further: list[Block] = []

    def max_rows(self, preset: Preset) -> int:
        """The preset's, unless the workers would run out of memory."""
        return min(preset.max_rows, int(self._cluster.memory() * _AT_MOST / (_BYTES * len(preset.columns))))

    def with_rows(self, training_set: TrainingSet, split: Split) -> TrainingSet:
        self._cluster.await_workers()
        dataset, tables = training_set.dataset, [part.tables for part in training_set.folds[0].parts]
        shared = self._cluster.client.scatter(
            SharedInputs(self._address, tables, training_set.columns, split, dataset.sampling.share),
            broadcast=True,
            hash=False,
        )
        tasks = {
            fold.number: [
                self._cluster.submit(
                    planned_rows, shared, Planned([dataset.ids[target.customer] for target in targets], targets)
                )
                for targets in plan_batches(dataset, fold.parts)
            ]
            for fold in training_set.folds
        }
        blocks = iter(self._blocks("Features, on the cluster", [one for some in tasks.values() for one in some]))
        self._by_fold = {number: list(islice(blocks, len(some))) for number, some in tasks.items()}
        planned = sum(block.size for some in self._by_fold.values() for block in some)
        if dataset.sampling.share < 1:
            self._further = self._blocks("Further customers", self._further_tasks(training_set, shared, planned))
        # The set-aside fold in full, and as much of the others as the basket forest reads.
        shares = [1, *[MAX_ROWS / max(planned, 1)] * (len(training_set.folds) - 1)]
        folds = [
            fold._replace(rows=self._sample(fold.number, share))
            for fold, share in zip(training_set.folds, shares, strict=True)
        ]
        training_set = replace(training_set, folds=folds)
        further = sum(block.size for block in self._further)
        beyond = f", {further:,} of them from customers beyond the sample" if further else ""
        note(f"The workers hold {planned + further:,} rows{beyond}.")
        return replace(training_set, rows_elsewhere=planned + further - training_set.size)

    def fit(self, training_set: TrainingSet, trees: GbdtParams, each_tree: Callable[[], None]) -> GbdtScorer:
        blocks = [block for fold in training_set.folds[1:] for block in self._by_fold[fold.number]] + self._further
        text = boost(self._cluster, trees, training_set.columns, blocks, training_set.folds[0].rows)
        for _ in range(trees.num_iterations):
            each_tree()
        return GbdtScorer(text)

    def _further_tasks(self, training_set: TrainingSet, shared: Future, planned: int) -> list[Future]:
        """For the customers beyond the trainer's sample: evenly spaced runs of them, as many as the workers hold."""
        database, share = database_at(self._address), training_set.dataset.sampling.share
        targets = sum(len(part.targets) for fold in training_set.folds for part in fold.parts)
        room = self._cluster.memory() * _FOR_ROWS / (_BYTES * len(training_set.columns)) - planned
        wanted = len(training_set.dataset.ids) * (1 - share) / share * planned / targets
        tasks, after, credit = [], "", 0.0
        for ids in database.customers_in_chunks(_CUSTOMERS):
            if (credit := credit + room / max(wanted, 1)) >= 1:
                tasks.append(self._cluster.submit(further_rows, shared, after, len(ids)))
                credit -= 1
            after = ids[-1]
        return tasks

    def _blocks(self, title: str, tasks: Sequence[Future]) -> list[Block]:
        sizes, blocks = [self._cluster.submit(size_of, task) for task in tasks], []
        with step(title, len(tasks)) as advance:
            for task, size in zip(tasks, sizes, strict=True):
                blocks.append(Block(task, self._cluster.result(size)))
                advance(1)
        return blocks

    def _sample(self, fold: int, share: float) -> list[TrainingMatrix]:
        tasks = [self._cluster.submit(TrainingMatrix.sample, rows, share) for rows, size in self._by_fold[fold] if size]
        return list(map(self._cluster.result, tasks))
