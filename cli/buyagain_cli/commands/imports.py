"""`import`, and the demo's import."""

import json
import sys
from dataclasses import asdict
from pathlib import Path

from buyagain.errors import InputError
from buyagain.files import replacing
from buyagain.settings import Settings
from buyagain.store.opening import open_database
from buyagain_cli.output.csv_files import write_frames
from buyagain_cli.output.import_reports import mappings_in_words, summary_in_words
from buyagain_training.ingest.mapping import Mapping
from buyagain_training.ingest.options import Options
from buyagain_training.ingest.saving import save, summarise
from buyagain_training.ingest.sources.complete_journey import CompleteJourney
from buyagain_training.ingest.sources.opening import open_source
from buyagain_training.ingest.sources.order_files import OrderFiles

REJECTED = Path("buyagain-rejected.csv")


def options_from(
    columns: list[str],
    catalogue: Path | None,
    catalogue_columns: list[str],
    day_first: bool | None,
    year_first: bool,
    decimal: str | None,
    timezone: str | None,
    encoding: str | None,
) -> Options:
    in_orders, in_catalogue = _by_role("--column", columns), _by_role("--catalogue-column", catalogue_columns)
    return Options(in_orders, catalogue, in_catalogue, day_first, year_first, decimal, timezone, encoding)


def _by_role(option: str, given: list[str]) -> dict[str, str]:
    if not all("=" in one for one in given):
        raise InputError(f"{option} takes ROLE=NAME, such as customer=Email")
    return dict(one.split("=", 1) for one in given)


def import_paths(
    settings: Settings,
    paths: list[Path],
    options: Options,
    dry_run: bool = False,
    as_json: bool = False,
    rejected: Path | None = None,
) -> None:
    mappings: list[Mapping] = []

    def show(found: list[Mapping], passed_over: list[str]) -> None:
        mappings.extend(found)
        print(mappings_in_words(found, passed_over), file=sys.stderr if as_json else sys.stdout, flush=True)

    source = open_source(paths, options, show, ignored=[REJECTED, rejected or REJECTED])
    rejected = (
        _write_rejected(source, rejected or (None if dry_run else REJECTED)) if isinstance(source, OrderFiles) else None
    )
    if dry_run:
        summary = summarise(source.data(None))
    else:
        with open_database(settings.database_url, create=True) as database:
            summary = save(source, database)
    if as_json:
        columns = {mapping.table.name: mapping.sources for mapping in mappings}
        print(json.dumps(asdict(summary) | {"columns": columns, "rejected_file": rejected and str(rejected)}, indent=2))
    else:
        print(summary_in_words(summary, source, rejected), flush=True)


def import_demo(settings: Settings, folder: Path) -> None:
    source = CompleteJourney()
    folder.mkdir(exist_ok=True)
    print(f"The Complete Journey, a year of grocery orders published by 84.51, goes into {folder}/.", flush=True)
    with open_database(settings.database_url, create=True) as database:
        print(summary_in_words(save(source, database), source, None), flush=True)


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
