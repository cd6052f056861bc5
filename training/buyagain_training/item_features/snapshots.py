"""The item features that are slow to compute, as they would have stood with only some of the orders known."""

from collections.abc import Sequence
from typing import NamedTuple

from buyagain.bundle.manifest import Search
from buyagain.bundle.neighbours import Neighbours
from buyagain.engine.kernel import Mask
from buyagain_training.data.dataset import Dataset
from buyagain_training.item_features.item_graph import Links, find_links
from buyagain_training.item_features.tables import ItemRelations, find_relations
from buyagain_training.runtime.parallel import on_all_cores
from buyagain_training.runtime.progress import step


class ItemSnapshot(NamedTuple):
    relations: ItemRelations
    neighbours: Neighbours
    search: Search
    links: Links


def item_snapshots(
    dataset: Dataset, full: Sequence[Mask], relations_only: Sequence[Mask]
) -> tuple[list[ItemSnapshot], list[ItemRelations]]:
    """Returns a snapshot for each mask of known orders in `full`, and just the relations for each in `relations_only`.

    They are asked for together because each takes only one core, so they can run in parallel.
    """
    # A mask's bytes are its key, so that equal masks are computed only once.
    masks = {mask.tobytes(): mask for mask in (*full, *relations_only)}
    full_keys = {mask.tobytes() for mask in full}
    snapshots: dict[bytes, ItemSnapshot] = {}
    relations: dict[bytes, ItemRelations] = {}

    def compute(key: bytes) -> None:
        relations[key] = find_relations(dataset, masks[key])
        if key in full_keys:
            neighbours, search = Neighbours.build(relations[key].vectors)
            links = find_links(dataset, masks[key], relations[key], neighbours)
            snapshots[key] = ItemSnapshot(relations[key], neighbours, search, links)

    with step("item2vec and product links", len(masks)) as advance:
        for _ in on_all_cores(compute, masks):
            advance(1)
    return [snapshots[mask.tobytes()] for mask in full], [relations[mask.tobytes()] for mask in relations_only]
