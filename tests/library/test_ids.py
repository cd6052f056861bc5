"""An id means the same in a frame, in a call of the library and in a call of the client."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

import buyagain
from buyagain.errors import InputError
from buyagain.ids import as_id, as_imported
from buyagain_training.library.shop import import_orders


def orders_of(customers, products=("p", "q")):
    return {"customer_id": customers, "date": ["2025-01-20", "2025-01-21"], "product_id": products}


def customers_in(frame):
    return import_orders(frame, {}).database.customers("", 10)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        *((one, "12347") for one in ("12347.0", "12347,00", " 12347\xa0", b"12347", np.float32(12347))),
        *((Decimal(one), "12347") for one in ("12347", "12347.0000", "1.2347E+4")),
        *((one, one) for one in ("007", "12347.000", "12347.5", "A1.0")),
        (Decimal(10**20 + 1), "100000000000000000001"),
        ("Zoe\u0308", "Zoë"),
        (b"\xff\x01", "ff01"),
    ],
)
def test_a_value_means_what_it_does_in_an_import(value, expected):
    assert as_imported(as_id(value)) == expected
    assert customers_in(pd.DataFrame(orders_of([value, value]))) == [expected]
    assert customers_in(pl.DataFrame(orders_of([value, value]))) == [expected]


@pytest.mark.parametrize(
    "value", [None, "", np.nan, pd.NA, pd.NaT, Decimal("NaN"), np.inf, 1e15, np.float32(2**24), np.float16(2048), [1]]
)
def test_a_missing_or_rounded_value_is_no_id(value):
    with pytest.raises(InputError, match="an id"):
        as_id(value)


@pytest.mark.parametrize(
    ("as_frame", "dtype", "limit"),
    [
        (lambda ids: pd.DataFrame(orders_of(ids)).astype({"customer_id": "float32"}), "float32", 2**24),
        (lambda ids: pd.DataFrame(orders_of(pd.array(ids, "Float32"))).set_index("customer_id"), "float32", 2**24),
        (lambda ids: pd.DataFrame(orders_of(pd.Categorical(np.float32(ids)))), "float32", 2**24),
        (lambda ids: pd.DataFrame(orders_of(["A1", float(ids[1])])), "float", 10**15),
        (lambda ids: pl.LazyFrame(orders_of(pl.Series(ids, dtype=pl.Float32))), "float32", 2**24),
        (lambda ids: pl.DataFrame(orders_of(pl.Series(ids, dtype=pl.Float64))), "float64", 10**15),
    ],
)
def test_a_column_that_has_rounded_its_ids_is_refused(as_frame, dtype, limit):
    assert str(limit - 1) in customers_in(as_frame([limit - 2, limit - 1]))
    with pytest.raises(
        InputError, match=f"'customer_id' of the frame holds customer ids that are too large for {dtype}"
    ):
        customers_in(as_frame([limit, limit + 1]))


@pytest.mark.parametrize("anonymous", [[7.0], np.int64(7), "7", ["7.0"]])
def test_an_anonymous_customer_is_given_as_any_id(anonymous):
    assert import_orders(pd.DataFrame(orders_of([7, 8])), {"anonymous": anonymous}).summary.customers == 1


def test_the_library_reaches_an_id_that_an_import_has_kept_as_it_is(model, tmp_path):
    """Beside an id with decimals, "2.0" is not taken for a number."""
    orders = pd.DataFrame(orders_of(["2.0", "2.5"], ["2.0", "2.5"]))
    loaded = buyagain.load(model.save(tmp_path), orders)
    loaded.put_order(2, "A", "2025-01-22", [2])
    assert [loaded.orders(one)[0].items[0].product_id for one in ("2.0", "2", " 2")] == ["2.0", "2", "2"]
    assert [loaded.product(one).product_id for one in ("2.0", "2", "2.00")] == ["2.0", "2", "2"]
