"""Writes the input files of each shop in the tour."""

import shutil
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

COPIES = 10


def _small(_: Path, folder: Path) -> None:
    from benchmarks.own_files import write_export

    write_export(folder / "orders.csv", 20_000)


def _journey(_: Path, folder: Path) -> None:
    from benchmarks.shapes import all_lines

    all_lines().write_csv(folder / "orders.csv")


def _tenfold(instacart: Path, folder: Path) -> None:
    """Writes ten copies of Instacart. Each has new customer and order ids, and the same products."""
    import polars as pl

    for name in ("aisles", "departments", "products"):
        shutil.copy(instacart / f"{name}.csv", folder)
    for name in ("orders", "order_products__prior", "order_products__train"):
        table = pl.read_csv(instacart / f"{name}.csv")
        with (folder / f"{name}.csv").open("wb") as file:
            for copy in range(COPIES):
                shifted = table.with_columns(pl.col("^(order|user)_id$") + copy * 10**7)
                shifted.write_csv(file, include_header=copy == 0)


SHOPS: dict[str, Callable[[Path, Path], None] | None] = {
    "small": _small,
    "journey": _journey,
    "instacart": None,
    "tenfold": _tenfold,
}


def files_of(shop: str, instacart: Path, work: Path) -> Path:
    """Returns the folder of the shop's files, and writes them if they are missing."""
    write = SHOPS[shop]
    if not write:
        return instacart
    folder = work / "files"
    if not folder.exists():
        draft = work / "draft"
        draft.mkdir(parents=True, exist_ok=True)
        # Write in another process. Otherwise its peak memory would hide that of the timed commands.
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            pool.submit(write, instacart, draft).result()
        draft.rename(folder)
    return folder
