"""Recall@10 on Ta-Feng, over the five folds of Li et al., "A Next Basket Recommendation Reality Check" (2023).

usage: python -m benchmarks.tafeng DATA     (a folder with baskets.parquet and folds.parquet)

The product is trained on a fold's training and validation customers. Each test customer's baskets but the last are
imported afterwards, and the answer is next-basket with include_new and top=10.
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl

from buyagain.client import BasketRequest, Client
from tests.support.processes import BUYAGAIN, Service, buyagain

K = 10

Baskets = dict[int, list[list[int]]]


def ours(baskets: pl.DataFrame, tested: Baskets) -> list[list[int]]:
    is_tested, is_last = (
        pl.col("user_id").is_in(list(tested)),
        pl.col("order_number") == pl.max("order_number").over("user_id"),
    )
    with tempfile.TemporaryDirectory() as folder:
        for name, chosen in (("training", ~is_tested), ("histories", is_tested & ~is_last)):
            lines = baskets.filter(chosen).select(customer="user_id", sequence="order_number", product="products")
            lines.explode("product").write_parquet(Path(folder, f"{name}.parquet"))
        with (
            Service("training.parquet", program=(*BUYAGAIN, "run"), cwd=folder) as service,
            Client(service.url) as client,
        ):
            buyagain("import", "histories.parquet", cwd=folder).check_returncode()
            answers = client.next_baskets((BasketRequest(user_id=user) for user in tested), include_new=True, top=K)
    return [[int(item.product_id) for item in answer.items] for answer in answers]


def baselines(everyone: Baskets, tested: Baskets) -> dict[str, list[list[int]]]:
    def most_bought(baskets: list[list[int]]) -> list[int]:
        return [product for product, _ in Counter(p for basket in baskets for p in basket).most_common(2 * K)]

    overall = most_bought([basket for theirs in everyone.values() for basket in theirs[:-1]])
    personal = [most_bought(theirs[:-1]) for theirs in tested.values()]
    return {
        "global top frequency": [overall] * len(tested),
        "personal top frequency": personal,
        "combined top frequency": [list(dict.fromkeys(own + overall)) for own in personal],
    }


def main(data: Path) -> None:
    baskets, folds = (
        pl.read_parquet(data / "baskets.parquet").sort("user_id", "order_number"),
        pl.read_parquet(data / "folds.parquet"),
    )
    everyone = dict(baskets.group_by("user_id", maintain_order=True).agg("products").rows())
    recalls: dict[frozenset[int], dict[str, float]] = {}
    rows = []
    for _, fold in folds.filter(part="test").sort("fold").group_by("fold", maintain_order=True):
        tested = {user: everyone[user] for user in sorted(fold["user_id"])}
        if (name := frozenset(tested)) not in recalls:  # two folds repeat earlier ones
            truths = [set(theirs[-1]) for theirs in tested.values()]
            recalls[name] = {
                method: float(
                    np.mean([len(truth & set(one[:K])) / len(truth) for one, truth in zip(lists, truths, strict=True)])
                )
                for method, lists in (baselines(everyone, tested) | {"buyagain": ours(baskets, tested)}).items()
            }
        rows.append(recalls[name])
    print(f"{f'Recall@{K}':26}{'mean':>8}  by fold")
    for method in rows[0]:
        values = [row[method] for row in rows]
        print(f"{method:26}{np.mean(values):8.4f}  {' '.join(f'{value:.4f}' for value in values)}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
