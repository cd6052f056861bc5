"""Gives each product one id: parts those that share a SKU, and joins one that had only a name to its later SKU."""

import re
from collections import Counter
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from buyagain.engine.kernel import Floats, Ints, Longs, Mask
from buyagain.store.known_shop import KnownShop
from buyagain_training.ingest.answers import Answers
from buyagain_training.ingest.parsing.columns import Column
from buyagain_training.ingest.rows import Rows
from buyagain_training.ingest.spellings import holds_ids, usual_spellings

_NO_VARIANT = r"(?i)^(default( title)?|none|standard|regular)$"
_SHORT_ID = r"^\d{1,8}$"  # A variant's id like this may well be another product's too.


class ProductIds(NamedTuple):
    shared: list[str]  # The files' ids that stand for several products.
    former: dict[str, str]  # By new id, the id under which the product is stored so far.


class Sales(NamedTuple):
    """All by row."""

    kept: Mask
    described: Mask  # These are also the rows that are cancelled or returned.
    orders: Ints
    times: Longs
    prices: Floats


def settle_product_ids(rows: Rows, sales: Sales, known: KnownShop, answers: Answers) -> ProductIds:
    """Changes the product and name columns, and updates the `answers`."""
    _spell_names_alike(rows, known)
    as_given = rows.columns["product"]
    _add_variants_to_names(rows)
    shared = _part_shared_ids(rows, sales, answers.shared_ids)
    # Only an id that is parted for the first time can be stored for what is now several products.
    is_parted = (
        as_given.values.is_in(list({*shared} - {*answers.shared_ids})).fill_null(False).to_numpy()[as_given.codes]
    )
    is_parted |= (rows.column("variant").codes > 0) & (not answers.has_variants)
    former = _heirs(as_given, rows, sales.described, is_parted, known) | _join_names_to_ids(
        rows, sales.described, known
    )
    rows.columns["product"] = rows.columns["product"].changed(lambda ids: ids.replace(known.former_ids))
    answers.shared_ids = shared
    answers.has_variants |= "variant" in rows.columns
    return ProductIds(shared, former)


def _spell_names_alike(rows: Rows, known: KnownShop) -> None:
    """This is for the products that go by their names."""
    products, names = rows.columns["product"], rows.column("name")
    are_ids = any(holds_ids(mapping.sources["product"][0]) for mapping in rows.mappings)
    may_be_name = products.values.is_in(names.values.implode()) | (not are_ids)
    if usual := usual_spellings(products, may_be_name, lambda: [*known.product_names, *known.former_ids]):
        for role in filter(rows.columns.__contains__, ("product", "name")):
            rows.columns[role] = rows.columns[role].changed(lambda texts: texts.replace(usual))


def _heirs(as_given: Column, rows: Rows, described: Mask, is_parted: Mask, known: KnownShop) -> dict[str, str]:
    """A stored id that now stands for several products passes to one of them, so that it does not stay as a double.

    That is the one with its name, or else the one that sold most. This gives, by the heir's id, the stored one.
    """
    products, names = rows.columns["product"], rows.column("name")
    if not known.product_names or not (some := described & is_parted).any():
        return {}
    in_use = set(products.values.gather(np.unique(products.codes[described])))
    codes = pl.DataFrame({"old": as_given.codes[some], "new": products.codes[some], "name": names.codes[some]})
    sold = codes.group_by(pl.all()).len().sort("len", "new", descending=[True, False])
    sales = zip(
        as_given.values.gather(sold["old"]),
        products.values.gather(sold["new"]),
        names.values.gather(sold["name"]),
        strict=True,
    )
    ranked = sorted(sales, key=lambda sale: sale[2] != known.product_names.get(sale[0]))
    heirs: dict[str, str] = {}
    for old, new, _ in ranked:
        if new and old in known.product_names and old not in in_use and not known.count_products([new]):
            heirs.setdefault(old, new)
    return {new: old for old, new in heirs.items()}


def _add_variants_to_names(rows: Rows) -> None:
    """A product without an id is known by its name and its variant."""
    if "variant" not in rows.columns:
        return
    products, names, variants = map(rows.column, ("product", "name", "variant"))
    variants = variants.changed(lambda texts: texts.set(texts.str.contains(_NO_VARIANT).fill_null(False), None))
    full_names = names.combined(variants, _with_variant)
    has_no_id = products.equals(names)
    rows.columns["product"] = full_names.where(has_no_id, products)
    rows.columns |= {"name": full_names} if "name" in rows.columns else {}
    # Under a product's id, a variant's text serves as its id. A SKU is a variant's own.
    is_text_an_id = ~has_no_id & (variants.codes > 0) & (rows.column("variant_id").codes == 0) & ~_are_skus(rows)
    if is_text_an_id.any():
        as_ids = products.combined(variants, lambda product, variant: product + " - " + variant)
        rows.columns["variant_id"] = as_ids.where(is_text_an_id, rows.column("variant_id"))


def _are_skus(rows: Rows) -> Mask:
    by_table = [
        mapping.has_concept("product", "sku") or mapping.has_concept("product", "barcode") for mapping in rows.mappings
    ]
    return np.asarray(np.array(by_table)[rows.tables])


def _with_variant(name: pl.Expr, variant: pl.Expr) -> pl.Expr:
    is_missing = variant.is_not_null() & ~_as_words(name).str.contains(_as_words(variant), literal=True)
    return pl.when(is_missing).then(name + " - " + variant).otherwise(name)


def _as_words(text: pl.Expr) -> pl.Expr:
    """With a space around each word, so that the size "L" is not found in "Latte"."""
    return (" " + text + " ").str.replace_all(r"[\W_]+", " ")


def _distinct(some: Mask, **columns: Column) -> pl.DataFrame:
    """The combinations of values that some rows have, where none is blank."""
    codes = pl.DataFrame({name: column.codes[some] for name, column in columns.items()}).unique(maintain_order=True)
    return pl.DataFrame({name: column.values.gather(codes[name]) for name, column in columns.items()}).drop_nulls()


def _part_shared_ids(rows: Rows, sales: Sales, shared_before: list[str]) -> list[str]:
    """An id that holds several variants, or a SKU with several names at one time, gives way to those."""
    products, names = rows.columns["product"], rows.column("name")
    may_part = np.array([not mapping.is_product_chosen for mapping in rows.mappings])[rows.tables]
    are_skus = np.array([mapping.has_concept("product", "sku") for mapping in rows.mappings])[rows.tables]
    variant_ids = rows.column("variant_id")
    has_variant = (variant_ids.codes > 0) & ~variant_ids.holds(r"^0(\.0)?$")
    has_variant &= may_part | (rows.column("variant").codes == 0)
    by_name = may_part & ~has_variant & (names.codes > 0) & (are_skus | (rows.column("variant").codes > 0))
    if not (has_variant | by_name).any():
        return shared_before
    folded = names.changed(lambda texts: texts.str.to_lowercase().str.replace_all(r"[\W_]+", ""))
    found = [
        *_with_several_variants(products, variant_ids, folded, sales, has_variant),
        *_with_several_names(products, folded, names, sales, by_name),
    ]
    shared = sorted({*shared_before, *products.values.gather(found)})
    if shared:
        is_shared = products.values.is_in(shared).fill_null(False).to_numpy()[products.codes]
        parted = names.where(is_shared & by_name, products)
        pairs = _distinct(has_variant, product=products, variant=variant_ids)
        own_ids = products.combined(
            variant_ids, partial(_variant_id, pairs.filter(~pl.col("variant").is_unique())["variant"])
        )
        rows.columns["product"] = own_ids.where(is_shared & has_variant, parted)
    return shared


def _variant_id(reused: pl.Series, product: pl.Expr, variant: pl.Expr) -> pl.Expr:
    """`reused` are the variants' ids that several products have."""
    return (
        pl.when(variant.str.contains(_SHORT_ID) | variant.is_in(reused.implode()))
        .then(product + " - " + variant)
        .otherwise(variant)
    )


def _labelled_sales(products: Column, labels: Column, sales: Sales, some: Mask) -> pl.DataFrame:
    """The sales of the products that have several labels, in order of time."""
    rows = np.flatnonzero(some & sales.kept)
    any_label = np.zeros(len(products.values), np.int32)
    any_label[products.codes[rows]] = labels.codes[rows]
    has_several = np.zeros(len(products.values), np.bool_)
    has_several[products.codes[rows][any_label[products.codes[rows]] != labels.codes[rows]]] = True
    rows = rows[has_several[products.codes[rows]]]
    columns: dict[str, Ints | Longs] = {
        "product": products.codes,
        "label": labels.codes,
        "order": sales.orders,
        "time": sales.times,
    }
    frame = pl.DataFrame({name: column[rows] for name, column in columns.items()})
    return frame.with_columns(row=rows, price=pl.Series(sales.prices[rows]).fill_nan(None)).sort("time", "row")


def _at_one_time(labelled: pl.DataFrame) -> pl.DataFrame:
    """By product, whether two labels are in one order, and whether one comes back after another has been used."""
    label = pl.col("label")
    return labelled.group_by("product").agg(
        in_one_order=pl.struct("order", "label").n_unique() > pl.col("order").n_unique(),
        comes_back=(label != label.shift()).sum() >= label.n_unique(),
    )


def _with_several_variants(products: Column, variants: Column, names: Column, sales: Sales, some: Mask) -> list[int]:
    """A variant whose SKU was changed, with the same name, is still one."""
    labelled = _labelled_sales(products, variants, sales, some)
    named = labelled.with_columns(name=names.codes[labelled["row"]]).group_by("product").agg(pl.col("name").n_unique())
    signs = _at_one_time(labelled).join(named, "product")
    return signs.filter(pl.col("in_one_order") | pl.col("comes_back") | (pl.col("name") > 1))["product"].to_list()


def _with_several_names(products: Column, folded: Column, names: Column, sales: Sales, some: Mask) -> list[int]:
    """A product that was renamed has one name after the other. Its names in two languages have the same price."""
    labelled = _labelled_sales(products, folded, sales, some)
    signs = _at_one_time(labelled)
    by_label = labelled.group_by("product", "label").agg(pl.col("price").drop_nulls().unique(), pl.col("row").first())
    labels_by_price = by_label.explode("price", empty_as_null=False).group_by("product", "price").len()
    prices = labels_by_price.group_by("product").agg(have_own_prices=pl.col("len").max() == 1)
    signs = signs.join(prices, "product", "left")
    found = signs.filter("in_one_order")["product"].to_list()
    alternating = signs.filter("comes_back", ~pl.col("in_one_order"))
    # Where most products have names that alternate, the shop sells in several languages and currencies.
    if len(alternating) > max(3, len(np.unique(products.codes[some])) / 2):
        return found
    found += alternating.filter("have_own_prices")["product"].to_list()
    unpriced = by_label.join(alternating.filter(pl.col("have_own_prices").is_null()), "product", "semi")
    for product, first_rows in unpriced.group_by("product").agg("row").rows():
        words = Counter(word for name in names.values.gather(names.codes[first_rows]) for word in _words(name))
        found += [product] * (max(words.values(), default=0) < len(first_rows))
    return found


def _words(name: str) -> set[str]:
    return set(re.findall(r"\w+", name.lower()))


def _join_names_to_ids(rows: Rows, kept: Mask, known: KnownShop) -> dict[str, str]:
    """A row with only a name is of the one product that has this name and an id, in the files or in the database."""
    products, names = rows.columns["product"], rows.column("name")
    has_no_id = products.equals(names) | (names.codes == 0)
    stored_by_name = {one for one, name in known.product_names.items() if name in (None, one)}
    if not (has_no_id & (names.codes > 0)).any() and not names.values.is_in(stored_by_name).any():
        return {}
    with_ids = _distinct(kept & ~has_no_id, id=products, name=names)
    id_by_name = dict(with_ids.filter(pl.col("name").is_unique()).select("name", "id").rows())
    stored = [(name, one) for one, name in known.product_names.items() if name not in (None, one)]
    holders, in_files = Counter(name for name, _ in stored), set(with_ids["name"])
    others = {name: one for name, one in stored if name and holders[name] == 1 and name not in in_files}
    others = {name: one for name, one in others.items() if name not in known.product_names}
    own_ids = set(with_ids["id"])
    targets = {name: one for name, one in (others | id_by_name).items() if name not in own_ids}
    rows.columns["product"] = products.changed(lambda ids: ids.replace(targets)).where(names.codes > 0, products)
    renamed = (name for name in id_by_name if name in stored_by_name and name not in own_ids)
    return {id_by_name[name]: name for name in renamed if not known.count_products([id_by_name[name]])}
