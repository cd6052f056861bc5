from collections import Counter
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from buyagain.clock import to_datetime, to_engine_time
from buyagain.engine.history import Orders, pack, unpack, weekday_and_hour
from buyagain.engine.lines import merge_lines
from buyagain.engine.numbering import renumber
from tests.support.shop import history_of

keys = st.integers(1, 2**31 - 1)
line = st.tuples(keys, st.sampled_from([1, 1, 2.5]), st.sampled_from([np.nan, np.nan, 0, 9.99]))
order = st.tuples(st.integers(-(2**53), 2**53), st.integers(-1439, 1439), st.lists(line, min_size=1, max_size=5))


@given(st.lists(order, min_size=1, max_size=6))
def test_packing_loses_nothing(orders):
    times, offsets, baskets = zip(*orders, strict=True)
    products, quantities, prices = zip(*(one for basket in baskets for one in basket), strict=True)
    columns = Orders(
        np.array(times, np.int64),
        np.array(offsets, np.int32),
        np.cumsum([0, *map(len, baskets)]),
        np.array(products, np.int32),
        np.array(quantities, np.float32),
        np.array(prices, np.float32),
    )
    for before, after in zip(columns, unpack(b"".join(pack(columns))), strict=True):
        np.testing.assert_array_equal(before, after)


def test_only_orders_strictly_before_count():
    history = history_of((10, [1]), (20, [2]), (20, [3]), (30, [4]))
    assert [unpack(history, at).products.tolist() for at in (10, 20, 21)] == [[], [1], [1, 2, 3]]


def test_a_truncated_history_is_an_error():
    with pytest.raises(ValueError, match="middle of an order"):
        unpack(history_of((10, [1, 2]))[:-4])


@given(
    st.datetimes(datetime(1950, 1, 1), datetime(2100, 1, 1), timezones=st.just(UTC)),  # noqa: DTZ001
    st.sampled_from(["UTC", "America/New_York", "Asia/Kathmandu", "Pacific/Auckland"]),
)
def test_weekday_and_hour_are_the_shops(instant, zone):
    local = instant.astimezone(ZoneInfo(zone))
    time, offset = to_engine_time(instant, ZoneInfo(zone))
    weekday, hour = weekday_and_hour(time, offset)
    assert (weekday, int(hour)) == (local.weekday(), local.hour)
    assert to_datetime(time, offset) == instant
    assert to_engine_time(local.replace(tzinfo=None), ZoneInfo(zone)) == (time, offset)


@given(st.lists(st.one_of(st.integers(0, 20), keys), max_size=200))
def test_renumber(values):
    numbers, distinct = renumber(np.array(values, np.int32))
    assert distinct.tolist() == list(dict.fromkeys(values))
    assert distinct[numbers].tolist() == values


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(1, 6), st.integers(0, 5)), max_size=40), st.booleans())
def test_rows_become_lines_in_cart_order(rows, placed):
    orders, products, places = np.array(rows, np.int32).reshape(-1, 3).T.copy()
    ones = np.ones(len(rows), np.float32)
    lines = merge_lines(orders, products, ones, ones, places if placed else None)
    expected = Counter(row[:2] for row in sorted(rows, key=lambda row: (row[0], row[2] * placed)))
    assert list(zip(lines.orders, lines.products, strict=True)) == list(expected)
    assert lines.quantities.tolist() == list(expected.values())
