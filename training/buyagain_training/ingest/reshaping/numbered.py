"""An order in one row, with its items in numbered columns: Product 1, Qty 1, Product 2, Qty 2."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

import polars as pl

from buyagain_training.ingest.parsing.columns import plain, tidy
from buyagain_training.ingest.readers.table import ROW
from buyagain_training.ingest.recognition.names import ORDER_ROLES, concepts_of
from buyagain_training.ingest.reshaping.derived import Reshaping

_NUMBER = re.compile(r"[ _.#\[(-]{0,5}(\d{1,4})[\])]?")
_ITEM_ROLES = {"product", "name", "quantity", "price", "total", "variant", "variant_id"}
_SLOT = "\0slot"


def numbered_columns(columns: list[str], chosen: Collection[str]) -> Reshaping | None:
    """`chosen` are the names that the user gave roles. Naming one of the numbered columns keeps them as they are."""
    slots: dict[str, dict[int, int]] = defaultdict(dict)  # By the name without its number, then by the number.
    for position, name in enumerate(columns):
        if len(numbers := _NUMBER.findall(name)) == 1:
            slots[_NUMBER.sub("", name).strip(" _.")][int(numbers[0])] = position
    for stem, positions in slots.items():
        # The first may have no number, as in Product, Product 2.
        if stem in columns and min(positions) == 2 and {"quantity"} <= ORDER_ROLES.named_roles(list(slots)):
            positions[1] = columns.index(stem)
    slots = {stem: positions for stem, positions in slots.items() if _is_of_an_item(stem) and min(positions) <= 1}
    used = {position for positions in slots.values() for position in positions.values()}
    others = [name for position, name in enumerate(columns) if position not in used]
    products = [stem for stem in slots if ORDER_ROLES.named_roles([stem]) & {"product", "name"}]
    has_own_product = any(_is_a_product_id(name) for name in others)
    if not products or has_own_product or {plain(columns[one]) for one in used} & set(map(plain, chosen)):
        return None
    if all(concepts_of(stem) == {"title"} for stem in products):
        return None  # Description 1 and Description 2 are one text.
    numbers, first = sorted({number for stem in products for number in slots[stem]}), len(columns)
    product_columns = [str(first + list(slots).index(stem)) for stem in products]

    def change(batches: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        for batch in batches:
            parts = []
            for number in numbers:
                cells = (
                    pl.col(str(one[number])) if number in one else pl.lit(None, pl.String) for one in slots.values()
                )
                part = batch.with_columns(tidy(cell).alias(str(first + i)) for i, cell in enumerate(cells))
                is_used = pl.any_horizontal(pl.col(product_columns).is_not_null()) | (number == numbers[0])
                parts.append(part.drop(map(str, used)).filter(is_used).with_columns(pl.lit(number).alias(_SLOT)))
            yield pl.concat(parts).sort(ROW, _SLOT).with_columns(pl.lit(None, pl.String).alias(str(i)) for i in used)

    return Reshaping(sorted(used), used, list(slots), change)


def _is_of_an_item(stem: str) -> bool:
    return bool(ORDER_ROLES.claims(stem).keys() & _ITEM_ROLES)


def _is_a_product_id(name: str) -> bool:
    """Not a bare "Items", which may count them."""
    return "product" in ORDER_ROLES.named_roles([name]) and concepts_of(name) != {"item"}
