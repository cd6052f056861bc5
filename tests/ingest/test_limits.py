"""A file costs what its size says, or is refused with the limit that it is past."""

import gzip
import json
import tempfile
import zipfile

import polars as pl
import pytest
import xlsxwriter

from buyagain.errors import InputError
from tests.support.exports import summary_of

RECORD = {"customer": "a", "date": "2025-03-13", "sku": "tea"}
HEADER, ROW = "customer,date,sku,note\n", "a,2025-03-13,tea,"


def test_objects_with_varying_keys_are_no_columns(tmp_path):
    records = ({**RECORD, "customer": f"c{n}", "meta": {f"k{n}": {f"j{n}": [n]}}, f"x{n}": 1} for n in range(3_000))
    (path := tmp_path / "orders.jsonl").write_text("\n".join(map(json.dumps, records)))
    summary = summary_of(path)
    assert (summary.orders, summary.unused_columns) == (3_000, [])


@pytest.mark.parametrize("depth", [200, 5_000])
def test_deep_nesting(tmp_path, depth):
    (path := tmp_path / "orders.jsonl").write_text(json.dumps(RECORD)[:-1] + ',"a":{"b":1' * depth + "}" * (depth + 1))
    with pytest.raises(InputError, match="nested over 64 levels"):
        summary_of(path)


@pytest.mark.parametrize("filling", "x ([")
def test_a_large_cell_that_is_not_used(tmp_path, filling):
    (path := tmp_path / "orders.csv").write_text(f"{HEADER}{ROW}1{filling * 600_000}a\n")
    assert summary_of(path).orders == 1


@pytest.mark.parametrize("cell", ["x" * 17 * 2**20, '"' + "x\n" * 9 * 2**20], ids=["one line", "an open quote"])
@pytest.mark.parametrize("before", [1, 40])
def test_a_row_past_the_limit_is_named(tmp_path, cell, before):
    (path := tmp_path / "orders.csv").write_text(HEADER + f"{ROW}\n" * before + f"{ROW}{cell}\n")
    with pytest.raises(InputError, match=f"row {before + 2}: it is over the limit of 16 MiB"):
        summary_of(path)


def test_too_many_columns(tmp_path):
    frame = pl.DataFrame([RECORD | {f"c{number}": 1 for number in range(2_000)}])
    for name, write in {"a.csv": frame.write_csv, "a.parquet": frame.write_parquet}.items():
        write(tmp_path / name)
        with pytest.raises(InputError, match="2,003 columns; the limit is 2,000"):
            summary_of(tmp_path / name)


def test_nothing_is_unpacked_to_disk_and_no_other_member_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    with zipfile.ZipFile(path := tmp_path / "orders.zip", "w") as archive:
        archive.writestr("orders.csv.gz", gzip.compress(f"{HEADER}{ROW}\n".encode()))
        archive.writestr("video.bin", b"whole")
    path.write_bytes(path.read_bytes().replace(b"whole", b"broke"))  # Reading it would fail its checksum.
    assert summary_of(path).orders == 1


def test_an_archive_that_unpacks_to_far_more(tmp_path):
    content = f"{HEADER}{ROW}{'x' * 2**20}\n".encode() * 70
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(content))
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.csv", content)
    for name in ("a.csv.gz", "a.zip"):
        with pytest.raises(InputError, match="unpacks to over 200 times its size"):
            summary_of(tmp_path / name)


def test_archives_within_archives(tmp_path):
    content = f"{HEADER}{ROW}\n".encode()
    for _ in range(4):
        content = gzip.compress(content)
    (path := tmp_path / "a.csv.gz.gz.gz.gz").write_bytes(content)
    with pytest.raises(InputError, match="in 3 archives already"):
        summary_of(path)


def test_rows_that_pack_into_nothing(tmp_path):
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(f"{HEADER}{ROW}".encode() + b"\n" * 2_000_000))
    pl.select(pl.repeat(value, 1_200_000).alias(name) for name, value in RECORD.items()).write_parquet(
        tmp_path / "a.pq"
    )
    for name in ("a.csv.gz", "a.pq"):
        with pytest.raises(InputError, match="over 10 rows for each of its bytes"):
            summary_of(tmp_path / name)


def test_a_long_value_that_parquet_stores_once(tmp_path):
    long = pl.repeat("x" * 100_000, 5_000).cast(pl.Categorical)
    pl.select(note=long, **{name: pl.lit(value) for name, value in RECORD.items()}).write_parquet(tmp_path / "a.pq")
    with pytest.raises(InputError, match="unpacks to over 200 times its size"):
        summary_of(tmp_path / "a.pq")


@pytest.mark.parametrize(("far", "span"), [((1_000_000, 16_000), "1,000,001 rows and 16,001"), ((900_000, 40), "41")])
def test_a_sheet_with_one_far_cell(tmp_path, far, span):
    with xlsxwriter.Workbook(path := tmp_path / "orders.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, list(RECORD))
        sheet.write(*far, "x")
    with pytest.raises(InputError, match=f"spans .*{span} columns"):
        summary_of(path)
