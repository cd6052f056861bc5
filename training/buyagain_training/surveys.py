"""What is slow to learn about products, from one set of known orders."""

from collections.abc import Sequence
from typing import NamedTuple

from buyagain.bundle.manifest import Search
from buyagain.bundle.neighbours import Neighbours
from buyagain.engine.forest import NO_TREES, Forest
from buyagain.engine.kernel import Mask, frozen
from buyagain.engine.market import Stock
from buyagain.engine.suggestions import Adviser
from buyagain_training.batches import on_all_cores
from buyagain_training.cuts import Layer
from buyagain_training.progress import step
from buyagain_training.sales import Sales
from buyagain_training.suggestions.fitting import Stage
from buyagain_training.suggestions.markets import Links, find_links, market_of
from buyagain_training.tables import Relations, find_relations, identity_rows, tables_of


class Survey(NamedTuple):
    relations: Relations
    neighbours: Neighbours
    search: Search
    links: Links


def survey(sales: Sales, in_full: Sequence[Mask], in_part: Sequence[Mask]) -> tuple[list[Survey], list[Relations]]:
    """For each set of known orders; those `in_part` get only their relations. Each takes a core, side by side."""
    masks, full = {mask.tobytes(): mask for mask in (*in_full, *in_part)}, {mask.tobytes() for mask in in_full}
    surveys: dict[bytes, Survey] = {}
    relations: dict[bytes, Relations] = {}

    def one(name: bytes) -> None:
        relations[name] = find_relations(sales, masks[name])
        if name in full:
            neighbours, search = Neighbours.build(relations[name].vectors)
            links = find_links(sales, masks[name], relations[name], neighbours)
            surveys[name] = Survey(relations[name], neighbours, search, links)

    with step("item2vec and product links", len(masks)) as advance:
        for _ in on_all_cores(one, masks):
            advance(1)
    return [surveys[mask.tobytes()] for mask in in_full], [relations[mask.tobytes()] for mask in in_part]


def stage_of(
    sales: Sales, layer: Layer, found: Survey, columns: Sequence[str], forests: Sequence[Forest] = (NO_TREES, NO_TREES)
) -> Stage:
    """The survey has seen none of the layer's cuts. Every product counts as on offer, as it may have been then."""
    rows, (discovery, cart) = identity_rows(sales), forests
    tables, market = tables_of(sales, layer.known, found.relations, columns), market_of(sales, layer.known, found.links)
    return Stage(
        layer.cuts, Adviser(discovery, cart, tables, market, Stock(rows, frozen(rows > 0))), found.links.cart_order
    )
