from contextlib import chdir
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest

import buyagain


@pytest.fixture(scope="session")
def frame(orders):
    """As pandas reads an export with a few anonymous sales: the customer ids are floats."""
    start = datetime(2025, 1, 5, tzinfo=UTC).replace(tzinfo=None)
    rows = [
        (
            12_346.0 + order.user_id,
            order.order_id,
            start + timedelta(order.day, hours=order.hour),
            product,
            f"<b>Tea {product}",
            f"aisle {product % 3}",
        )
        for order in orders
        if order.user_id <= 120
        for product in order.products
    ]
    return pd.DataFrame(
        [*rows, (np.nan, 0, start, 1, None, None)],
        columns=["CustomerID", "InvoiceNo", "InvoiceDate", "StockCode", "Description", "Category"],
    )


@pytest.fixture(scope="session")
def model(frame, tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("fit")):
        fitted = buyagain.fit(frame, preset="fast", timezone="Europe/Berlin")
    assert not list(folder.iterdir())
    return fitted
