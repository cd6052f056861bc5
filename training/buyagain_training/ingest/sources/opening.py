"""From the paths that a user gives to a source that has been read and checked."""

from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from buyagain.errors import InputError
from buyagain.store.known_shop import KnownShop
from buyagain_training.ingest.options import Input, Options
from buyagain_training.ingest.readers.files import files_in
from buyagain_training.ingest.recognition.tables import Tables
from buyagain_training.ingest.sources.instacart import InstacartFolder, is_instacart
from buyagain_training.ingest.sources.order_files import OrderFiles


def open_source(
    inputs: Sequence[Input],
    options: Options,
    known: KnownShop | None = None,
    show: Callable[[Tables], None] = lambda _: None,
    ignored: Collection[Path] = (),
) -> OrderFiles | InstacartFolder:
    """A folder stands for the files in it, apart from the catalogue and those that are `ignored`."""
    first = inputs[0]
    if len(inputs) == 1 and isinstance(first, Path) and is_instacart(first):
        if options != Options(timezone=options.timezone, encoding=options.encoding):
            raise InputError("an Instacart folder has fixed columns, and takes only --timezone and --encoding")
        return InstacartFolder(first, options.timezone, options.encoding)
    apart = {path.resolve() for path in (*ignored, options.catalogue) if isinstance(path, Path)}
    files: list[Input] = []
    for one in inputs:
        if not (isinstance(one, Path) and one.is_dir()):
            files.append(one)
        elif found := [path for path in files_in(one) if path.resolve() not in apart]:
            files += found
        else:
            raise InputError(f"{one} holds no CSV, Excel, Parquet or JSON Lines file")
    return OrderFiles(files, options, known, show)
