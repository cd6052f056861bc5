"""The commands and their options. Each imports its work only when it runs, to keep `--help` quick."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from buyagain.errors import BuyagainError

if TYPE_CHECKING:
    from buyagain.settings import Settings

app = typer.Typer(
    help="Predicts the products that a customer will buy again in their next order.",
    epilog="Settings: BUYAGAIN_DATABASE_URL, BUYAGAIN_REDIS_URL, BUYAGAIN_MODELS_DIR.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Source = Annotated[Path, typer.Argument(help="The folder of Instacart's CSV files, or of their zips.")]
Host = Annotated[str, typer.Option(help="The address to listen on.")]
Port = Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")]
Workers = Annotated[int, typer.Option(min=1, max=256, help="Processes. One for each core is a good number.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]

LOOPBACK = "127.0.0.1"
DEMO_FOLDER = Path("buyagain-demo")


class Format(StrEnum):
    kaggle = "kaggle"


def _settings() -> "Settings":
    from buyagain.settings import Settings

    return Settings()


@app.command()
def demo(host: Host = LOOPBACK, port: Port = 8000) -> None:
    """Import, train and serve a public grocery data set.

    It works in ./buyagain-demo, and never touches the database or models that the settings name.
    """
    from buyagain.settings import Settings
    from buyagain_cli import imports, serving, training

    database_url, models_dir = f"sqlite:///{DEMO_FOLDER / 'buyagain.db'}", DEMO_FOLDER / "models"
    settings = Settings(database_url=database_url, redis_url=None, models_dir=models_dir)
    with serving.reserve(host, port) as listener:
        imports.import_demo(settings, DEMO_FOLDER)
        training.train(settings)
        serving.serve(settings, listener, workers=1)


@app.command()
def run(path: Source, host: Host = LOOPBACK, port: Port = 8000, workers: Workers = 1) -> None:
    """Import, train and serve."""
    from buyagain_cli import imports, serving, training

    with serving.reserve(host, port) as listener:
        imports.import_path(_settings(), path)
        training.train(_settings())
        serving.serve(_settings(), listener, workers)


@app.command("import")
def import_(path: Source, as_json: AsJson = False) -> None:
    """Read orders into the database. Importing twice changes nothing."""
    from buyagain_cli import imports

    imports.import_path(_settings(), path, as_json)


@app.command()
def train() -> None:
    """Train a model on the orders in the database."""
    from buyagain_cli import training

    training.train(_settings())


@app.command()
def evaluate(as_json: AsJson = False) -> None:
    """Score the model beside simple rules, on held-out orders."""
    from buyagain_cli import training

    training.evaluate(_settings(), as_json)


@app.command()
def serve(host: Host = LOOPBACK, port: Port = 8000, workers: Workers = 1) -> None:
    """Serve predictions over HTTP."""
    from buyagain_cli import serving

    with serving.reserve(host, port) as listener:
        serving.serve(_settings(), listener, workers)


@app.command()
def export(
    out: Annotated[Path, typer.Argument(help="The file to write.")],
    file_format: Annotated[
        Format, typer.Option("--format", help="kaggle: a submission for the test orders.")
    ],
    url: Annotated[
        str | None, typer.Option(help="Ask this running service, in place of loading the model.")
    ] = None,
) -> None:
    """Write predictions to a file."""
    from buyagain_cli import exports

    exports.export_kaggle(_settings(), out, url)


def main() -> None:
    """The one place where a failure becomes a message and an exit code."""
    try:
        app()
    except BuyagainError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        where = f": {error.filename}" if error.filename else ""
        sys.exit(f"error: {error.strerror or error}{where}")
