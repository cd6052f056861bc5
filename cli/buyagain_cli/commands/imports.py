"""`import`, and the demo's import."""

import json
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from buyagain.errors import InputError
from buyagain.files import replacing
from buyagain.settings import Settings
from buyagain.store.known_shop import KnownShop, known_shop
from buyagain.store.opening import open_database
from buyagain_cli.output.csv_files import write_frames
from buyagain_cli.output.import_reports import (
    catalogue_in_words,
    list_in_words,
    questions_in_words,
    summary_in_words,
    tables_in_words,
)
from buyagain_training.ingest.options import Options
from buyagain_training.ingest.questions import OpenQuestionsError
from buyagain_training.ingest.readers.files import files_in
from buyagain_training.ingest.recognition.tables import Tables
from buyagain_training.ingest.saving import save
from buyagain_training.ingest.sources.catalogue_file import CatalogueFile
from buyagain_training.ingest.sources.complete_journey import CompleteJourney
from buyagain_training.ingest.sources.opening import open_source
from buyagain_training.ingest.sources.order_files import OrderFiles
from buyagain_training.ingest.sources.shopify_lists import ShopifyList, kind_of_list, read_list
from buyagain_training.ingest.summary import non_goods_in, summarise

REJECTED = Path("buyagain-rejected.csv")
_AS_GIVEN = "day_first", "year_first", "first_day", "decimal", "list_separator", "timezone", "encoding"


def options_from(flags: Mapping[str, Any]) -> Options:
    """`flags` are the parameters of `import` or `run`."""
    return Options(
        columns=_pairs(flags["column"], "--column takes ROLE=NAME, such as customer=Email"),
        catalogue=flags["catalogue"] and Path(flags["catalogue"]),
        catalogue_columns=_pairs(flags["catalogue_column"], "--catalogue-column takes ROLE=NAME, such as product=Code"),
        statuses=_pairs(flags["status"], "--status takes WORD=MEANING, such as Storno=cancelled", last_sign=True),
        anonymous=list(flags["anonymous"]) if flags["anonymous"] else None,
        **{name: flags[name] for name in _AS_GIVEN},
    )


def _pairs(given: list[str] | None, usage: str, last_sign: bool = False) -> dict[str, str]:
    """Each is split at its first equals sign, or at its last."""
    if not all("=" in one for one in given or ()):
        raise InputError(usage)
    return dict(one.rsplit("=", 1) if last_sign else one.split("=", 1) for one in given or ())


def import_paths(
    settings: Settings,
    paths: list[Path],
    options: Options,
    dry_run: bool = False,
    as_json: bool = False,
    rejected: Path | None = None,
) -> None:
    """Shopify's lists of customers and products may be among the files. They are written last, each as an import."""
    files = [file for path in paths for file in (files_in(path) if path.is_dir() else [path])]
    catalogues = [options.catalogue] if isinstance(options.catalogue, Path) and not options.catalogue_columns else []
    kinds = {path: kind for path in (*files, *catalogues) if (kind := kind_of_list(path))}
    lists = [read_list(path, kind, options.encoding) for path, kind in kinds.items()]
    if catalogues and catalogues[0] in kinds:
        options = replace(options, catalogue=None)
    has_orders = bool(paths) and not (files and set(files) <= kinds.keys())
    if has_orders:
        others = [path for path in paths if path not in kinds]
        _import_orders(settings, others, options, dry_run, as_json, rejected, ignored=list(kinds))
    elif options.catalogue:
        _import_catalogue(settings, options, dry_run, as_json)
    _import_lists(settings, lists, dry_run, as_json, is_alone=not has_orders and not options.catalogue)


def _import_lists(settings: Settings, lists: list[ShopifyList], dry_run: bool, as_json: bool, is_alone: bool) -> None:
    linked = 0
    for one in lists:
        if dry_run:
            count = None
        else:
            with open_database(settings.database_url, create=True) as database:
                linked += (count := one.save(database))
        print(list_in_words(one, count), file=sys.stderr if as_json else sys.stdout, flush=True)
    if as_json and is_alone:
        counts = {"customers": 0, "orders": 0, "lines": 0, "products": sum(one.variants for one in lists)}
        print(json.dumps(counts | {"linked_customers": linked}, indent=2))


def _import_orders(
    settings: Settings,
    paths: list[Path],
    options: Options,
    dry_run: bool,
    as_json: bool,
    rejected: Path | None,
    ignored: list[Path],
) -> None:
    with _reading(settings, dry_run) as known:
        ignored = [*ignored, REJECTED, rejected or REJECTED]
        source = open_source(paths, options, known, partial(_show, as_json), ignored)
    rejected = rejected or (None if dry_run else REJECTED)
    rejected = _write_rejected(source, rejected) if isinstance(source, OrderFiles) else None
    if dry_run:
        summary = summarise(source, source.data(None))
    else:
        with open_database(settings.database_url, create=True) as database:
            summary = summarise(source, *save(source, database))
    if as_json:
        print(json.dumps(asdict(summary) | {"rejected_file": rejected and str(rejected)}, indent=2))
    else:
        print(summary_in_words(summary, source.calendar == "dates", rejected), flush=True)


def _import_catalogue(settings: Settings, options: Options, dry_run: bool, as_json: bool) -> None:
    with _reading(settings, dry_run) as known:
        catalogue = CatalogueFile(options, known, partial(_show, as_json))
    if not dry_run:
        with open_database(settings.database_url, create=True) as database:
            catalogue.save(database)
    products, reading = catalogue.products, catalogue.tables.catalogue[0]
    unavailable, non_goods = int((~products["available"]).sum()), non_goods_in(products)
    unused_columns = reading.mappings()[0].unused_columns
    if as_json:
        counts = {"customers": 0, "orders": 0, "lines": 0, "products": len(products), "unavailable": unavailable}
        columns = {"columns": {catalogue.description: reading.sources}, "unused_columns": unused_columns}
        print(json.dumps(counts | columns | {"not_goods": list(map(asdict, non_goods))}, indent=2))
    else:
        print(catalogue_in_words(len(products), unavailable, unused_columns, non_goods, dry_run))


@contextmanager
def _reading(settings: Settings, dry_run: bool) -> Iterator[KnownShop]:
    """Gives what the database knows already, and adds the command to run to any questions."""
    try:
        with known_shop(settings.database_url, may_be_down=dry_run) as known:
            yield known
    except OpenQuestionsError as error:
        raise InputError(questions_in_words(error, ["buyagain", *sys.argv[1:]])) from None


def _show(as_json: bool, tables: Tables) -> None:
    print(tables_in_words(tables), file=sys.stderr if as_json else sys.stdout, flush=True)


def import_demo(settings: Settings, folder: Path) -> None:
    source = CompleteJourney()
    folder.mkdir(exist_ok=True)
    print(f"The Complete Journey, a year of grocery orders published by 84.51, goes into {folder}/.", flush=True)
    with open_database(settings.database_url, create=True) as database:
        print(summary_in_words(summarise(source, *save(source, database)), True, None), flush=True)


def _write_rejected(source: OrderFiles, path: Path | None) -> Path | None:
    if path and path.resolve() in [one.resolve() for one in source.paths]:
        raise InputError(f"{path} is one of the files to import. Give --rejected another name.")
    if path and source.screen.counts():
        with replacing(path) as file:
            write_frames(source.screen.rejected(), file)
        return path
    if path == REJECTED:
        REJECTED.unlink(missing_ok=True)  # it would be taken for this import's
    return None
