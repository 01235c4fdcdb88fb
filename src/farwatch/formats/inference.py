"""Spellings that can be read two ways, such as `1,500` and `03/04/2024`.

One value anywhere in the log can decide, perhaps its last. So reading goes ahead on a guess. If the
guess turns out wrong the log is read again, and if nothing ever decides, the user is asked.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from farwatch.errors import InputError
from farwatch.formats.chunk import Cell


class ReadAgain(Exception):
    """Earlier rows were read on a wrong guess. The right answer is now known."""


@dataclass
class FormatInference:
    """One question, put to each column of each file. One that cannot tell follows the others."""

    guess: str
    advice: str
    """What the user can set to decide it."""
    given: str | None = None
    answers: set[str] = field(default_factory=set)
    remembered: str | None = None
    """What was agreed before a restart. It stands until a row shows otherwise."""
    _asked: dict[Hashable, ColumnFormat] = field(default_factory=dict)

    def of(self, column: Hashable) -> ColumnFormat:
        if column not in self._asked:
            self._asked[column] = ColumnFormat(self, self.given)
        return self._asked[column]

    @property
    def agreed(self) -> str | None:
        if not self.answers:
            return self.remembered
        return next(iter(self.answers)) if len(self.answers) == 1 else None

    def forget_guesses(self) -> None:
        for question in self._asked.values():
            question.guesses, question.doubt = set(), None

    def merge(self, others: Sequence[FormatInference]) -> bool:
        """Takes over what they have met. Says whether one guessed what another has disproved."""
        met = [(self.of(key), theirs) for other in others for key, theirs in other._asked.items()]
        for own, theirs in met:
            if theirs.answer is None:
                own.guesses |= theirs.guesses
                own.doubt = own.doubt or theirs.doubt
            elif own.answer is None:
                own.answer, own.reason = theirs.answer, theirs.reason
                self.answers.add(theirs.answer)
            elif own.answer != theirs.answer:
                raise InputError(
                    f"{theirs.reason} is spelt in a way that conflicts with {own.reason}"
                )
        return any(own.answer and own.guesses - {own.answer} for own, _ in met)

    def close(self) -> None:
        """Call at the end of the log."""
        doubts: list[str] = []
        must_read_again = False
        for question in self._asked.values():
            if question.answer is None:
                must_read_again |= bool(question.guesses - {question.reading})
                doubts += [question.doubt] if question.doubt and not self.agreed else []
        self.forget_guesses()
        if doubts:
            raise InputError(f"{doubts[0]} can be read two ways. {self.advice}")
        if must_read_again:
            raise ReadAgain


@dataclass
class ColumnFormat:
    family: FormatInference = field(repr=False, compare=False)
    answer: str | None
    reason: str = "the config"
    guesses: set[str] = field(default_factory=set)
    doubt: str | None = None

    @property
    def reading(self) -> str:
        return self.answer or self.family.agreed or self.family.guess

    def settle(self, answer: str, proof: Cell) -> None:
        if self.answer is None:
            self.answer, self.reason = answer, str(proof)
            self.family.answers.add(answer)
            if self.guesses - {answer}:
                raise ReadAgain
        elif answer != self.answer:
            raise InputError(f"{proof} is spelt in a way that conflicts with {self.reason}")

    def assume(self, cell: Cell, is_doubtful: bool = True) -> None:
        """Notes that the cell's meaning depends on the answer."""
        if self.answer is None:
            self.guesses.add(self.reading)
            if is_doubtful and self.doubt is None:
                self.doubt = str(cell)
