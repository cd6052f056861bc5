"""The docs' links lead somewhere, and their commands and options exist."""

import re
from pathlib import Path

import pytest
import typer

from buyagain.settings import Settings
from buyagain_cli.main import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
CLI = typer.main.get_command(app)

_FENCED = re.compile(r"^ *```.*?^ *```", re.DOTALL | re.MULTILINE)
_INLINE_CODE = re.compile(r"`([^`]+)`")
_INDENTED_CODE = re.compile(r"^ {4,}(\S.*)", re.MULTILINE)
_LINK = re.compile(r"\]\((?!https?://)([^)#]*)#?([^)]*)\)")
_COMMAND_LINE = re.compile(r"(?:^(?:\w+=\S+ )*|uv run |'|&& )buyagain ([a-z-][^&|#]*)")
# The docs also name these options of the benchmarks.
_OF_OTHER_PROGRAMS = {"--shops", "--stores", "--skip"}

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def prose_of(page):
    return _FENCED.sub("", page.read_text(encoding="utf-8"))


def anchors_of(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def options_of(command):
    return {name for parameter in command.params for name in (*parameter.opts, *parameter.secondary_opts)} | {"--help"}


def all_options(command):
    return options_of(command).union(*map(all_options, getattr(command, "commands", {}).values()))


def options_in(words):
    return {word.partition("=")[0] for word in words if word.startswith("--")}


def unknown_words(line):
    """Returns the subcommand, or else the options, that the CLI would refuse in what follows `buyagain`."""
    command, words = CLI, line.rstrip("'").split()
    while hasattr(command, "commands") and words and not words[0].startswith("-"):
        name = words.pop(0)
        if name not in command.commands:
            return {name}
        command = command.commands[name]
    return options_in(words) - options_of(command)


@each_page
def test_every_link_leads_to_a_file_and_a_heading(page):
    broken = []
    for path, anchor in _LINK.findall(prose_of(page)):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(f"{path}#{anchor}")
    assert broken == []


def test_the_readme_leads_to_every_page():
    linked = {ROOT / path for path, _ in _LINK.findall(prose_of(ROOT / "README.md"))}
    assert set(PAGES) - linked == {ROOT / "README.md"}


@each_page
def test_every_command_and_option_exists(page):
    prose = prose_of(page).replace("\\\n", " ")
    inline = [" ".join(code.split()) for code in _INLINE_CODE.findall(prose)]
    lines = [line for code in inline + _INDENTED_CODE.findall(prose) for line in _COMMAND_LINE.findall(code)]
    # A sentence may leave out the program's name, as in `train --every`, or name an option alone.
    lines += [code for code in inline if code.split()[0] in CLI.commands and " --" in code]
    assert {line: unknown for line in lines if (unknown := unknown_words(line))} == {}
    alone = options_in(word for code in inline if re.match(r"--(?!buyagain)", code) for word in code.split())
    assert alone - all_options(CLI) - _OF_OTHER_PROGRAMS == set()


def test_a_wrong_command_or_option_would_be_noticed():
    assert unknown_words("experiment start --share 20% --dry-run") == set()
    assert unknown_words("experiment begin") == {"begin"}
    assert unknown_words("serve --preset fast") == {"--preset"}


def test_the_docs_name_every_setting_and_no_other():
    settings = {f"BUYAGAIN_{name.upper()}" for name in Settings.model_fields}
    named = {page.name: set(re.findall(r"BUYAGAIN_\w+", page.read_text(encoding="utf-8"))) for page in PAGES}
    assert named["operations.md"] == settings
    assert set().union(*named.values()) == settings
