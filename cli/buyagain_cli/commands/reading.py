"""Reads the orders for a command that works on them all."""

from buyagain.store.database import Database
from buyagain_training.data.dataset import Dataset
from buyagain_training.runtime.progress import note, step


def read_dataset(database: Database, max_bytes: int) -> Dataset:
    with step("Reading orders"):
        dataset = Dataset.read(database, max_bytes)
    if dataset.share < 1:
        sample = f"{len(dataset.ids):,} customers, {dataset.share:.1%} of all"
        note(f"To stay within the memory budget, this reads a sample of {sample}.")
    return dataset
