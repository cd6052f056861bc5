"""The commands and their options. Each imports its work only when it runs, to keep `--help` quick."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from buyagain.errors import InputError
from buyagain.limits import MAX_PAUSE_DAYS
from buyagain_cli.processes import run_to_exit

if TYPE_CHECKING:
    from buyagain.bundle.registry import ModelRegistry
    from buyagain.settings import Settings

app = typer.Typer(
    help="Predicts the products that a customer will buy again in their next order.",
    epilog="Settings: BUYAGAIN_DATABASE_URL, BUYAGAIN_REDIS_URL, BUYAGAIN_MODELS_DIR, BUYAGAIN_API_KEYS.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
models = typer.Typer(invoke_without_command=True, rich_markup_mode=None)
app.add_typer(models, name="models")
experiment = typer.Typer(
    help="Measure whether the recommendations sell more, by holding back a share of the customers.",
    no_args_is_help=True,
    rich_markup_mode=None,
)
app.add_typer(experiment, name="experiment")

_PATHS_HELP = "Files of order lines, folders of them, or Instacart's folder."
Paths = Annotated[list[Path], typer.Argument(help=_PATHS_HELP)]
Columns = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="ROLE=NAME",
        help="Which column is the customer, product, order, date, time, sequence, quantity, price, name, category...",
    ),
]
Catalogue = Annotated[
    Path | None, typer.Option("--catalogue", "--catalog", help="A file of products: names, prices, links, stock.")
]
CatalogueColumns = Annotated[
    list[str] | None, typer.Option("--catalogue-column", metavar="ROLE=NAME", help="As --column, for the catalogue.")
]
DayFirst = Annotated[
    bool | None, typer.Option("--day-first/--month-first", help="For 03/04/2025, where the other dates do not tell.")
]
YearFirst = Annotated[bool, typer.Option("--year-first", help="For 25-04-03, meaning 3 April 2025.")]
Decimal = Annotated[str | None, typer.Option(metavar=".|,", help="For 1.234, where the other amounts do not tell.")]
FirstDay = Annotated[str | None, typer.Option(metavar="DATE", help="The date of day 1, where days are numbered.")]
Statuses = Annotated[
    list[str] | None,
    typer.Option(
        "--status", metavar="WORD=MEANING", help="What a status means: purchase, unpaid, cancelled, return or ignore."
    ),
]
Anonymous = Annotated[
    list[str] | None, typer.Option(metavar="ID", help="A customer id that stands for nobody, or '' if none does.")
]
ListSeparator = Annotated[
    str | None, typer.Option(metavar="TEXT", help="What stands between the products in one cell, or none.")
]
Timezone = Annotated[str | None, typer.Option(help="The shop's time zone, such as Europe/Berlin.")]
Encoding = Annotated[str | None, typer.Option(help="For text that is not UTF-8, UTF-16 or Windows-1252.")]
Host = Annotated[str, typer.Option(help="The address to listen on.")]
Port = Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")]
Workers = Annotated[int, typer.Option(min=1, max=256, help="Processes. One for each core is a good number.")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Work on this Dask cluster.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]

LOOPBACK = "127.0.0.1"
DEMO_FOLDER = Path("buyagain-demo")
_TUNING_MINUTES = 10


class Preset(StrEnum):
    fast = "fast"
    default = "default"
    best = "best"


_PRESET_HELP = "fast is for trying out. best needs PyTorch, and takes several times as long."
PresetOption = Annotated[Preset, typer.Option(help=_PRESET_HELP)]


class Format(StrEnum):
    kaggle = "kaggle"
    csv = "csv"
    parquet = "parquet"
    rules = "rules"


class Audience(StrEnum):
    due = "due"
    quiet = "quiet"


class Control(StrEnum):
    nothing = "nothing"
    most_bought = "most-bought"


def _settings() -> "Settings":
    from buyagain.settings import read_settings

    return read_settings()


@app.command()
def demo(host: Host = LOOPBACK, port: Port = 8000) -> None:
    """Import, train and serve a public grocery data set.

    It works in ./buyagain-demo, and never touches the database or models that the settings name.
    """
    from buyagain.settings import DemoSettings
    from buyagain_cli.commands import imports, serving, training

    settings = DemoSettings.of(_settings(), DEMO_FOLDER)
    with serving.bind_socket(settings, host, port) as listener:
        imports.import_demo(settings, DEMO_FOLDER)
        training.train(settings, Preset.fast)
        serving.serve(settings, listener, workers=1)


@app.command()
def run(
    context: typer.Context,
    paths: Paths,
    column: Columns = None,
    catalogue: Catalogue = None,
    catalogue_column: CatalogueColumns = None,
    day_first: DayFirst = None,
    year_first: YearFirst = False,
    first_day: FirstDay = None,
    decimal: Decimal = None,
    status: Statuses = None,
    anonymous: Anonymous = None,
    list_separator: ListSeparator = None,
    timezone: Timezone = None,
    encoding: Encoding = None,
    preset: PresetOption = Preset.default,
    host: Host = LOOPBACK,
    port: Port = 8000,
    workers: Workers = 1,
    every: Annotated[
        str, typer.Option(metavar="TIME", help="How often to train again if there are new orders, or never.")
    ] = "24h",
) -> None:
    """Import, train and serve, and keep the model current."""
    from buyagain_cli.commands import imports, retraining, serving, training
    from buyagain_training.presets import check_installed

    options = imports.options_from(context.params)
    interval = None if every == "never" else retraining.parse_interval(every)
    with serving.bind_socket(_settings(), host, port) as listener:
        check_installed(preset)
        imports.import_paths(_settings(), paths, options)
        # A supervisor may be restarting this command, and that must not undo a person's rollback.
        training.train(_settings(), preset, activate=False if _registry().is_rolled_back() else None)
        with retraining.in_background(_settings(), interval):
            serving.serve(_settings(), listener, workers)


@app.command("import")
def import_(
    context: typer.Context,
    paths: Annotated[list[Path] | None, typer.Argument(help=_PATHS_HELP)] = None,
    column: Columns = None,
    catalogue: Catalogue = None,
    catalogue_column: CatalogueColumns = None,
    day_first: DayFirst = None,
    year_first: YearFirst = False,
    first_day: FirstDay = None,
    decimal: Decimal = None,
    status: Statuses = None,
    anonymous: Anonymous = None,
    list_separator: ListSeparator = None,
    timezone: Timezone = None,
    encoding: Encoding = None,
    rejected: Annotated[
        Path | None, typer.Option(help="Where to list the rows left out.", show_default="buyagain-rejected.csv")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Report, and write nothing.")] = False,
    undo: Annotated[bool, typer.Option("--undo", help="Take back the latest import.")] = False,
    as_json: AsJson = False,
) -> None:
    """Read orders into the database. Importing twice changes nothing."""
    if undo:
        if day_first is not None or any(
            value for name, value in context.params.items() if name not in ("undo", "as_json")
        ):
            context.fail("--undo takes back the latest import, so it takes no files, and no option but --json.")
        from buyagain_cli.commands import backups

        backups.undo(_settings(), as_json)
        return
    if not paths and not catalogue:
        context.fail("Give the files to import, or --catalogue.")
    from buyagain_cli.commands import imports

    options = imports.options_from(context.params)
    imports.import_paths(_settings(), paths or [], options, dry_run, as_json, rejected)


@app.command()
def backup(file: Annotated[Path, typer.Argument(help="The file to write.")]) -> None:
    """Write the whole database to one file. A running service goes on meanwhile."""
    from buyagain_cli.commands import backups

    backups.backup(_settings(), file)


@app.command()
def restore(
    file: Annotated[Path, typer.Argument(help="A backup, or a buyagain database in SQLite.")],
    replace: Annotated[bool, typer.Option("--replace", help="Replace the orders that the database holds.")] = False,
) -> None:
    """Fill the database from a backup. Either may be SQLite or Postgres."""
    from buyagain_cli.commands import backups

    backups.restore(_settings(), file, replace)


@app.command()
def train(
    preset: Annotated[
        Preset | None, typer.Option(help=_PRESET_HELP, show_default="default, or with --every the active model's")
    ] = None,
    tune: Annotated[bool, typer.Option("--tune", help="Search for better settings of the served trees.")] = False,
    tune_minutes: Annotated[
        float | None,
        typer.Option(
            min=0.01, max=10_000, help="How long to search. Implies --tune.", show_default=str(_TUNING_MINUTES)
        ),
    ] = None,
    activate: Annotated[
        bool | None,
        typer.Option(help="By default the new model is activated unless it is clearly worse than the active one."),
    ] = None,
    memory: Annotated[
        float | None,
        typer.Option(
            metavar="GIB",
            min=1.5,
            max=1e6,
            help="A shop that needs more is sampled.",
            show_default="10, or 80% of the machine's",
        ),
    ] = None,
    scheduler: Scheduler = None,
    every: Annotated[
        str | None,
        typer.Option(
            metavar="TIME",
            help="Keep running. Train now and at this interval, such as 24h, whenever there are new orders. "
            "Options that are not given are the active model's.",
        ),
    ] = None,
) -> None:
    """Train a model on the orders in the database."""
    tuning_minutes = tune_minutes or _TUNING_MINUTES * tune
    if every is not None:
        from buyagain_cli.commands import retraining

        choices = retraining.Choices(preset, tuning_minutes, memory, activate, scheduler)
        retraining.train_every(_settings(), every, choices)
    else:
        from buyagain_cli.commands import training

        training.train(_settings(), preset or Preset.default, activate, tuning_minutes, memory, scheduler)


@app.command()
def evaluate(
    k: Annotated[int, typer.Option(min=1, max=500, help="For Recall@k and NDCG@k.")] = 10,
    compare: Annotated[
        bool, typer.Option("--compare", help="Fit and score every method and feature group. It needs no model.")
    ] = False,
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="WORD", help="Compare the methods with this in their name or family. Implies --compare."),
    ] = None,
    cutoff: Annotated[
        list[str] | None,
        typer.Option(
            metavar="DATE", help="Train a model on the orders before this, and score the later ones. Repeat it."
        ),
    ] = None,
    preset: Annotated[Preset | None, typer.Option(help="For --cutoff.", show_default="the active model's")] = None,
    as_json: AsJson = False,
) -> None:
    """Score the model beside simple rules, on held-out orders."""
    from buyagain_cli.commands import training

    if (cutoff and (compare or only)) or (preset and not cutoff):
        raise InputError("--cutoff cannot go with --compare or --only, and --preset needs --cutoff")
    if cutoff:
        training.backtest(_settings(), cutoff, preset, as_json, k)
    elif compare or only:
        training.compare(_settings(), only or [], as_json, k)
    else:
        training.evaluate(_settings(), as_json, k)


@app.command()
def report(out: Annotated[Path, typer.Argument(help="The HTML file to write.")]) -> None:
    """Write charts of the shop and the model to one file that opens offline."""
    from buyagain_cli.commands.reports import write_report

    write_report(_settings(), out)


@app.command()
def serve(host: Host = LOOPBACK, port: Port = 8000, workers: Workers = 1) -> None:
    """Serve predictions over HTTP."""
    from buyagain_cli.commands import serving

    with serving.bind_socket(_settings(), host, port) as listener:
        serving.serve(_settings(), listener, workers)


@app.command()
def export(
    out: Annotated[Path, typer.Argument(help="The file to write.")],
    file_format: Annotated[
        Format | None,
        typer.Option(
            "--format",
            help="csv, parquet: every customer's basket. kaggle: a submission. rules: bought-with, as CSV.",
        ),
    ] = None,
    audience: Annotated[
        Audience | None, typer.Option(help="List the customers who are due, or have gone quiet, for a mailing tool.")
    ] = None,
    within: Annotated[int | None, typer.Option(metavar="DAYS", help="The audience's window.", show_default="7")] = None,
    customers: Annotated[int | None, typer.Option(help="At most this many customers in the audience.")] = None,
    contacts: Annotated[
        Path | None, typer.Option(help="The shop's file of addresses. Only its subscribed customers are listed.")
    ] = None,
    pause: Annotated[
        int | None,
        typer.Option(
            metavar="DAYS", min=0, max=MAX_PAUSE_DAYS, help="Do not repeat a reminder for so long.", show_default="28"
        ),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Write the audience, but start no pause.")] = False,
    url: Annotated[str | None, typer.Option(help="Ask this running service, in place of loading the model.")] = None,
    at: Annotated[str | None, typer.Option(help="If they order then (ISO 8601). The default is now.")] = None,
    top: Annotated[int | None, typer.Option(help="The k likeliest products, in place of the best basket.")] = None,
    limit: Annotated[int | None, typer.Option(help="At most this many products a customer.")] = None,
    explain: Annotated[bool, typer.Option("--explain", help="Add a column of facts from the history.")] = False,
    include_new: Annotated[bool, typer.Option("--include-new", help="Rank products never bought too.")] = False,
    category: Annotated[list[str] | None, typer.Option(help="Only products of this category or department.")] = None,
    only: Annotated[list[str] | None, typer.Option(metavar="ID", help="Only these products.")] = None,
    ensemble: Annotated[
        bool, typer.Option("--ensemble", help="Predict with the whole ensemble of a model from --preset best.")
    ] = False,
    scheduler: Scheduler = None,
) -> None:
    """Write predictions to a file: baskets, rules, or an audience."""
    if audience:
        if url or scheduler or ensemble or include_new or file_format in (Format.kaggle, Format.rules):
            raise InputError(
                "--audience writes csv or parquet, and takes no --url, --scheduler, --ensemble or --include-new"
            )
        from buyagain_cli.commands.audiences import Delivery, export_audience

        as_parquet = file_format is Format.parquet if file_format else out.suffix.lower() in (".parquet", ".pq")
        export_audience(
            _settings(),
            Delivery(out, as_parquet, contacts, pause, dry_run),
            audience=audience.value,
            within=within,
            customers=customers,
            at=at,
            limit=top if limit is None else limit,
            category=category,
            only=only,
        )
        return
    if dry_run or (within, customers, contacts, pause) != (None, None, None, None):
        raise InputError("--within, --customers, --contacts, --pause and --dry-run need --audience")
    if file_format is None:
        raise typer.BadParameter("give --format, or --audience", param_hint="'--format'")
    from buyagain_cli.commands import exports
    from buyagain_cli.commands.basket_sources import Origin

    if url and (ensemble or scheduler):
        raise InputError("with --url the service predicts, so neither --ensemble nor --scheduler can go with it")
    origin = Origin(url, scheduler, ensemble)
    if file_format in (Format.csv, Format.parquet):
        options: dict[str, object] = {
            "at": at,
            "top": top,
            "limit": limit,
            "explain": explain,
            "include_new": include_new,
        }
        options |= {"category": category or [], "only": only or []}
        exports.export_baskets(_settings(), out, origin, file_format, **options)
    elif explain or include_new or category or only or (at, top, limit) != (None, None, None):
        raise InputError(
            "--at, --top, --limit, --explain, --include-new and the filters are for --format csv or parquet"
        )
    elif file_format is Format.kaggle:
        exports.export_kaggle(_settings(), out, origin)
    elif any(origin):
        raise InputError(
            "--format rules reads the active model itself, so it takes no --url, --ensemble or --scheduler"
        )
    else:
        from buyagain_cli.commands.rule_export import export_rules

        export_rules(_settings(), out)


def _registry() -> "ModelRegistry":
    from buyagain.bundle.registry import ModelRegistry

    return ModelRegistry(_settings().models_dir)


@models.callback()
def models_(context: typer.Context, as_json: AsJson = False) -> None:
    """List, activate, roll back and prune models. Running services follow."""
    if context.invoked_subcommand is None:
        list_(context, as_json)


@models.command("list")
def list_(context: typer.Context, as_json: AsJson = False) -> None:
    """List the models, each with its scores on its own held-out orders."""
    from buyagain_cli.commands.models import list_models

    list_models(_registry(), as_json or bool(context.parent and context.parent.params.get("as_json")))


@models.command()
def activate(version: str) -> None:
    """Check a model, and make it the active one."""
    _registry().activate(version)
    print(f"{version} is active.")


@models.command()
def rollback() -> None:
    """Go back to the model that was active before. `train --every` then activates nothing until you do."""
    print(f"{_registry().roll_back()} is active.")


@models.command()
def prune(keep: Annotated[int, typer.Option(min=0, help="How many of the newest stay.")] = 3) -> None:
    """Delete old models. The active one stays, and so does the one that a rollback would go to."""
    deleted = _registry().prune(keep)
    print("\n".join(f"Deleted {version}." for version in deleted) or "Nothing to delete.")


@experiment.command("start")
def start_experiment(
    share: Annotated[str, typer.Option(metavar="PERCENT", help="The share of the customers to hold back.")] = "50%",
    control: Annotated[Control, typer.Option(help="What those who are held back get.")] = Control.nothing,
    weeks: Annotated[int, typer.Option(min=1, max=52, help="How long it runs. It then ends by itself.")] = 4,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say how small a lift it could detect.")] = False,
    as_json: AsJson = False,
) -> None:
    """Say how small a lift this shop can detect, and start. Running services follow."""
    from buyagain_cli.commands import experiments

    experiments.start(_settings(), experiments.parse_share(share), control.value, weeks, dry_run, as_json)


@experiment.command("report")
def report_experiment(
    number: Annotated[int | None, typer.Argument(min=1, max=10**6, help="The default is the latest.")] = None,
    as_json: AsJson = False,
) -> None:
    """Give the lift in revenue, orders and reordered lines, and after the planned end a verdict."""
    from buyagain_cli.commands import experiments

    experiments.report(_settings(), number, as_json)


@experiment.command("stop")
def stop_experiment() -> None:
    """End the experiment early. It then gets no verdict."""
    from buyagain_cli.commands import experiments

    experiments.stop(_settings())


def main() -> None:
    run_to_exit(app)
