"""What is slow to learn about products, from one set of known orders."""

from collections.abc import Sequence
from typing import NamedTuple

from buyagain.bundle.manifest import Search
from buyagain.bundle.neighbours import Neighbours
from buyagain.engine.kernel import Mask
from buyagain.engine.suggestions.item_graph import Availability
from buyagain.engine.suggestions.ranker import SuggestionRanker
from buyagain.engine.trees.forest import NO_TREES, Forest
from buyagain_training.data.dataset import Dataset
from buyagain_training.data.splits import Window
from buyagain_training.item_features.item_graph import Links, find_links, item_graph_of
from buyagain_training.item_features.tables import ItemRelations, find_relations, identity_rows, tables_of
from buyagain_training.models.suggestions import SuggestionWindow
from buyagain_training.runtime.parallel import on_all_cores
from buyagain_training.runtime.progress import step


class ItemSnapshot(NamedTuple):
    relations: ItemRelations
    neighbours: Neighbours
    search: Search
    links: Links


def item_snapshots(
    dataset: Dataset, in_full: Sequence[Mask], in_part: Sequence[Mask]
) -> tuple[list[ItemSnapshot], list[ItemRelations]]:
    """For each set of known orders; those `in_part` get only their relations. Each takes a core, side by side."""
    masks, full = {mask.tobytes(): mask for mask in (*in_full, *in_part)}, {mask.tobytes() for mask in in_full}
    snapshots: dict[bytes, ItemSnapshot] = {}
    relations: dict[bytes, ItemRelations] = {}

    def one(name: bytes) -> None:
        relations[name] = find_relations(dataset, masks[name])
        if name in full:
            neighbours, search = Neighbours.build(relations[name].vectors)
            links = find_links(dataset, masks[name], relations[name], neighbours)
            snapshots[name] = ItemSnapshot(relations[name], neighbours, search, links)

    with step("item2vec and product links", len(masks)) as advance:
        for _ in on_all_cores(one, masks):
            advance(1)
    return [snapshots[mask.tobytes()] for mask in in_full], [relations[mask.tobytes()] for mask in in_part]


def suggestion_window(
    dataset: Dataset,
    window: Window,
    found: ItemSnapshot,
    columns: Sequence[str],
    forests: Sequence[Forest] = (NO_TREES, NO_TREES),
) -> SuggestionWindow:
    """The snapshot has seen none of the window's targets. Every recommendable product counts as available."""
    rows, (discovery, cart) = identity_rows(dataset), forests
    tables, graph = (
        tables_of(dataset, window.known, found.relations, columns),
        item_graph_of(dataset, window.known, found.links),
    )
    return SuggestionWindow(
        window.targets,
        SuggestionRanker(discovery, cart, tables, graph, Availability(rows, dataset.catalogue.recommendable)),
        found.links.cart_order,
    )
