"""Recall@10 on Ta-Feng, over the five folds of Li et al., "A Next Basket Recommendation Reality Check" (2023).

usage: python -m benchmarks.tafeng DATA     (a folder with baskets.parquet and folds.parquet)

buyagain is trained on a fold's training and validation customers. Then each test customer's baskets are imported,
except the last. The prediction for that one is next-basket with include_new and top=10.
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

Baskets = dict[int, list[list[int]]]  # Each customer's baskets, oldest first.


def buyagain_predictions(baskets: pl.DataFrame, test_users: Baskets) -> list[list[int]]:
    is_test = pl.col("user_id").is_in(list(test_users))
    is_last = pl.col("order_number") == pl.max("order_number").over("user_id")
    with tempfile.TemporaryDirectory() as folder:
        for name, condition in (("training", ~is_test), ("histories", is_test & ~is_last)):
            lines = baskets.filter(condition).select(customer="user_id", sequence="order_number", product="products")
            lines.explode("product").write_parquet(Path(folder, f"{name}.parquet"))
        with (
            Service("training.parquet", program=(*BUYAGAIN, "run"), cwd=folder) as service,
            Client(service.url) as client,
        ):
            buyagain("import", "histories.parquet", cwd=folder).check_returncode()
            requests = [BasketRequest(user_id=user) for user in test_users]
            predicted = client.next_baskets(requests, include_new=True, top=K)
    return [[int(item.product_id) for item in basket.items] for basket in predicted]


def baseline_predictions(all_users: Baskets, test_users: Baskets) -> dict[str, list[list[int]]]:
    def most_bought(baskets: list[list[int]]) -> list[int]:
        counts = Counter(product for basket in baskets for product in basket)
        return [product for product, _ in counts.most_common(2 * K)]

    global_top = most_bought([basket for baskets in all_users.values() for basket in baskets[:-1]])
    personal_tops = [most_bought(baskets[:-1]) for baskets in test_users.values()]
    return {
        "global top frequency": [global_top] * len(test_users),
        "personal top frequency": personal_tops,
        "combined top frequency": [list(dict.fromkeys(personal_top + global_top)) for personal_top in personal_tops],
    }


def mean_recall(rankings: list[list[int]], test_users: Baskets) -> float:
    recalls = []
    for ranking, baskets in zip(rankings, test_users.values(), strict=True):
        actual = set(baskets[-1])
        recalls.append(len(actual & set(ranking[:K])) / len(actual))
    return float(np.mean(recalls))


def main(data: Path) -> None:
    baskets = pl.read_parquet(data / "baskets.parquet").sort("user_id", "order_number")
    folds = pl.read_parquet(data / "folds.parquet")
    all_users = dict(baskets.group_by("user_id", maintain_order=True).agg("products").rows())
    recalls_by_test_set: dict[frozenset[int], dict[str, float]] = {}
    rows = []
    for _, fold in folds.filter(part="test").sort("fold").group_by("fold", maintain_order=True):
        test_users = {user: all_users[user] for user in sorted(fold["user_id"])}
        test_set = frozenset(test_users)
        if test_set not in recalls_by_test_set:  # Two of the folds repeat earlier ones.
            predictions = baseline_predictions(all_users, test_users)
            predictions["buyagain"] = buyagain_predictions(baskets, test_users)
            recalls_by_test_set[test_set] = {
                method: mean_recall(rankings, test_users) for method, rankings in predictions.items()
            }
        rows.append(recalls_by_test_set[test_set])
    print(f"{f'Recall@{K}':26}{'mean':>8}  by fold")
    for method in rows[0]:
        values = [row[method] for row in rows]
        print(f"{method:26}{np.mean(values):8.4f}  {' '.join(f'{value:.4f}' for value in values)}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
