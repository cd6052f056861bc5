"""Where a guess would change the result, an import asks. It gathers every question first, and then stops once."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from buyagain.errors import InputError


class Question(NamedTuple):
    text: str  # It names the cause, shows values, and says which flags answer it.
    answer: list[str]  # Those flags, with the likeliest values, or with a word in capitals where there is no telling.


class OpenQuestionsError(InputError):
    def __init__(self, *questions: Question) -> None:
        self.questions = questions
        if len(questions) == 1:
            super().__init__(questions[0].text)
        else:
            listed = "".join(f"\n{number}. {one.text}" for number, one in enumerate(questions, 1))
            super().__init__(f"there are {len(questions)} questions about these orders:{listed}")


class Questions(list[Question]):
    @contextmanager
    def gathering(self) -> Iterator[None]:
        """Goes on after a step that has questions, so that the later steps can ask theirs."""
        try:
            yield
        except OpenQuestionsError as error:
            self.extend(error.questions)

    def stop_if_any(self) -> None:
        if self:
            raise OpenQuestionsError(*{one.text: one for one in self}.values())


def examples(values: Iterable[str], count: int = 3) -> str:
    """The first few, quoted and cut short."""
    shown = [
        repr(value if len(value) <= 50 else f"{value[:49]}…") for value, _ in zip(values, range(count), strict=False)
    ]
    return ", ".join(shown) or "no values"
