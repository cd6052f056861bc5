"""Reads the orders for a command that works on them all."""

from buyagain.store.database import Database
from buyagain_training.progress import note, step
from buyagain_training.sales import Sales


def read_sales(database: Database, most_bytes: int) -> Sales:
    with step("Reading orders"):
        sales = Sales.read(database, most_bytes)
    if sales.share < 1:
        sample = f"{len(sales.ids):,} customers, {sales.share:.1%} of all"
        note(f"To stay within the memory budget, this reads a sample of {sample}.")
    return sales
