"""The reorder forest on a cluster. The trainer chooses the cuts, and gets back a sample of the rows."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice

from distributed import Future

from buyagain.bundle.manifest import Split
from buyagain.store.opening import Address, database_at
from buyagain_training.cluster.boosting import Block, boost
from buyagain_training.cluster.connection import Cluster
from buyagain_training.cluster.rows import Lesson, Planned, further_rows, planned_rows, size_of
from buyagain_training.course import Course
from buyagain_training.learners.basket_model import MOST_ROWS
from buyagain_training.learners.boosting import BoostedScorer, Trees
from buyagain_training.presets import Preset
from buyagain_training.progress import note, step
from buyagain_training.rows import Rows
from buyagain_training.sheets import planned_sheets

_CUSTOMERS = 1_000  # in a task
_BYTES = 4  # of a feature
# Shares of the workers' memory, for all the rows and for the planned ones. LightGBM copies them.
_FOR_ROWS, _AT_MOST = 0.2, 0.25


class ClusterFitter:
    def __init__(self, cluster: Cluster, address: Address) -> None:
        self._cluster, self._address = cluster, address
        self._by_fold: dict[int, list[Block]] = {}
        self._further: list[Block] = []

    def most_rows(self, preset: Preset) -> int:
        """The preset's, unless the workers would run out of memory."""
        return min(preset.most_rows, int(self._cluster.memory() * _AT_MOST / (_BYTES * len(preset.columns))))

    def with_rows(self, course: Course, split: Split) -> Course:
        self._cluster.await_workers()
        sales, tables = course.sales, [part.tables for part in course.folds[0].parts]
        lesson = self._cluster.client.scatter(
            Lesson(self._address, tables, course.columns, split, sales.share), broadcast=True, hash=False
        )
        tasks = {
            fold.number: [
                self._cluster.submit(planned_rows, lesson, Planned([sales.ids[cut.customer] for cut in cuts], cuts))
                for cuts in planned_sheets(sales, fold.parts)
            ]
            for fold in course.folds
        }
        blocks = iter(self._blocks("Features, on the cluster", [one for some in tasks.values() for one in some]))
        self._by_fold = {number: list(islice(blocks, len(some))) for number, some in tasks.items()}
        planned = sum(block.size for some in self._by_fold.values() for block in some)
        if sales.share < 1:
            self._further = self._blocks("Further customers", self._further_tasks(course, lesson, planned))
        # The set-aside fold in full, and as much of the others as the basket forest reads.
        shares = [1, *[MOST_ROWS / max(planned, 1)] * (len(course.folds) - 1)]
        folds = [
            fold._replace(rows=self._sample(fold.number, share))
            for fold, share in zip(course.folds, shares, strict=True)
        ]
        course = replace(course, folds=folds)
        further = sum(block.size for block in self._further)
        beyond = f", {further:,} of them from customers beyond the sample" if further else ""
        note(f"The workers hold {planned + further:,} rows{beyond}.")
        return replace(course, rows_elsewhere=planned + further - course.size)

    def fit(self, course: Course, trees: Trees, each_tree: Callable[[], None]) -> BoostedScorer:
        blocks = [block for fold in course.folds[1:] for block in self._by_fold[fold.number]] + self._further
        text = boost(self._cluster, trees, course.columns, blocks, course.folds[0].rows)
        for _ in range(trees.num_iterations):
            each_tree()
        return BoostedScorer(text)

    def _further_tasks(self, course: Course, lesson: Future, planned: int) -> list[Future]:
        """For the customers beyond the trainer's sample: evenly spaced runs of them, as many as the workers hold."""
        database, share = database_at(self._address), course.sales.share
        cuts = sum(len(part.cuts) for fold in course.folds for part in fold.parts)
        room = self._cluster.memory() * _FOR_ROWS / (_BYTES * len(course.columns)) - planned
        wanted = len(course.sales.ids) * (1 - share) / share * planned / cuts
        tasks, after, credit = [], "", 0.0
        for ids in database.customers_in_chunks(_CUSTOMERS):
            if (credit := credit + room / max(wanted, 1)) >= 1:
                tasks.append(self._cluster.submit(further_rows, lesson, after, len(ids)))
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

    def _sample(self, fold: int, share: float) -> list[Rows]:
        tasks = [self._cluster.submit(Rows.sample, rows, share) for rows, size in self._by_fold[fold] if size]
        return list(map(self._cluster.result, tasks))
