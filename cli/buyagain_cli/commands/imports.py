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
from buyagain_training.ingest.parsing.zones import zone_named
from buyagain_training.ingest.profiles import USUAL, USUAL_IN_CATALOGUE
from buyagain_training.ingest.readers.files import files_in
from buyagain_training.ingest.saving import Source, save, summarise
from buyagain_training.ingest.sources.complete_journey import CompleteJourney
from buyagain_training.ingest.sources.instacart import InstacartFolder, is_instacart
from buyagain_training.ingest.sources.order_files import Options, OrderFiles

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
    if decimal not in (None, ".", ","):
        raise InputError("--decimal takes . or ,")
    try:
        "a".encode(encoding or "utf-8")
    except LookupError:
        raise InputError(f"--encoding: there is no encoding {encoding!r}") from None
    in_orders = _by_role("--column", columns, list(USUAL))
    in_catalogue = _by_role("--catalogue-column", catalogue_columns, list(USUAL_IN_CATALOGUE))
    return Options(
        in_orders, catalogue, in_catalogue, day_first, year_first, decimal, timezone and zone_named(timezone), encoding
    )


def _by_role(option: str, given: list[str], roles: list[str]) -> dict[str, str]:
    chosen = {}
    for role, equals, name in (one.partition("=") for one in given):
        if not equals or role.strip().lower() not in roles:
            raise InputError(f"{option} takes ROLE=NAME, where ROLE is one of: {', '.join(roles)}")
        chosen[role.strip().lower()] = name.strip()
    return chosen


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

    source: Source
    if len(paths) == 1 and is_instacart(paths[0]):
        if options != Options(timezone=options.timezone, encoding=options.encoding):
            raise InputError("an Instacart folder has fixed columns, and takes only --timezone and --encoding")
        source, rejected = InstacartFolder(paths[0], options.timezone, options.encoding), None
    else:
        files = _files(paths, [REJECTED, rejected, options.catalogue])
        source = OrderFiles(files, options, show)
        rejected = _write_rejected(source, rejected or (None if dry_run else REJECTED), files)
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


def _files(paths: list[Path], others: list[Path | None]) -> list[Path]:
    """A folder stands for the files in it, apart from `others`."""
    apart, files = {one.resolve() for one in others if one}, []
    for path in paths:
        found = [one for one in files_in(path) if one.resolve() not in apart] if path.is_dir() else [path]
        if not found:
            raise InputError(f"{path} holds no CSV, Excel, Parquet or JSON Lines file")
        files += found
    return files


def _write_rejected(source: OrderFiles, path: Path | None, files: list[Path]) -> Path | None:
    if path and path.resolve() in [one.resolve() for one in files]:
        raise InputError(f"{path} is one of the files to import. Give --rejected another name.")
    if path and source.screen.counts():
        with replacing(path) as file:
            write_frames(source.screen.rejected(), file)
        return path
    if path == REJECTED:
        REJECTED.unlink(missing_ok=True)  # it would be taken for this import's
    return None
