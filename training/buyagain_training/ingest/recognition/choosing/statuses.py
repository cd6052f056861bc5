"""Which columns say whether a row is a purchase."""

from collections.abc import Callable

from buyagain.vocabulary.statuses import Meaning, as_flag, meaning_of_kind, meaning_of_status
from buyagain_training.ingest.recognition.choosing.chooser import EMAIL, Chooser
from buyagain_training.ingest.recognition.names import concepts_of

_MAX_WORDS = 30  # A column of statuses has no more distinct values than this.


def choose_words(chooser: Chooser) -> None:
    for role in ("status", "line_status", "payment", "fulfilment", "cancelled", "returned"):
        chooser.choose(role, chooser.named(role))
    flags = (one for one in chooser.named("payment", hints=True) if None not in _read(chooser, one, as_flag))
    chooser.choose("payment", list(flags))
    chooser.choose("kind", [one for one in chooser.named("kind") if not _is_about_something_else(chooser, one)])
    for column in chooser.named("kind", hints=True):
        if _tells(chooser, column, meaning_of_kind) or set(_read(chooser, column, meaning_of_kind)) == {
            Meaning.PURCHASE
        }:
            chooser.choose("kind", [column])
    # Under any name, a column of such words must not be passed over.
    for column in [*chooser.named("status"), *chooser.unnamed({"product", "category", "name", "title"})]:
        if _tells(chooser, column, meaning_of_status):
            chooser.choose("status" if chooser.is_open("status") else "line_status", [column])
        elif _tells(chooser, column, meaning_of_kind) and Meaning.PURCHASE in _read(chooser, column, meaning_of_kind):
            chooser.choose("kind", [column])


def _read(chooser: Chooser, column: str, meaning_of: Callable[[str], object]) -> list[object]:
    words = chooser.sample.distinct(column)
    return list(map(meaning_of, words)) if len(words) <= _MAX_WORDS else [None]


def _tells(chooser: Chooser, column: str, meaning_of: Callable[[str], Meaning | None]) -> bool:
    """Whether at least half of its words are known, and some of them mean that nothing was bought."""
    meanings = _read(chooser, column, meaning_of)
    if chooser.sample.matches(column, EMAIL) or concepts_of(column) & {"payment", "fulfilment"}:
        return False
    return meanings.count(None) <= len(meanings) / 2 and bool(set(meanings) - {None, Meaning.PURCHASE})


def _is_about_something_else(chooser: Chooser, column: str) -> bool:
    """A "transaction type" may be the means of payment. An event is always what happened."""
    meanings = _read(chooser, column, meaning_of_kind)
    is_coded = chooser.sample.matches(column, r"^\w$") and len(meanings) > 1
    is_unknown = None in meanings and not set(meanings) - {None, Meaning.PURCHASE}
    return is_unknown and not is_coded and "event" not in concepts_of(column)
