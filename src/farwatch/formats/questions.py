"""Spellings that can be read two ways, such as `1,500` and `03/04/2024`.

One value anywhere in the log can decide, perhaps its last. So reading goes ahead on a guess. If the
guess turns out wrong the log is read again, and if nothing ever decides, the user is asked.
"""

from dataclasses import dataclass

from farwatch.errors import InputError
from farwatch.formats.chunk import Cell


class ReadAgain(Exception):
    """Earlier rows were read on a wrong guess. The right answer is now known."""


@dataclass
class Question:
    guess: str
    advice: str
    """What the user can set to decide it."""
    answer: str | None = None
    _reason: str = "the config"
    _was_guessed: bool = False
    _doubt: str | None = None

    @property
    def reading(self) -> str:
        return self.answer or self.guess

    def settle(self, answer: str, proof: Cell) -> None:
        if self.answer is None:
            self.answer, self._reason = answer, str(proof)
            if self._was_guessed and answer != self.guess:
                raise ReadAgain
        elif answer != self.answer:
            raise InputError(f"{proof} is spelt in a way that conflicts with {self._reason}")

    def assume(self, cell: Cell, is_doubtful: bool = True) -> None:
        """Notes that the cell's meaning depends on the answer."""
        if self.answer is None:
            self._was_guessed = True
            if is_doubtful and self._doubt is None:
                self._doubt = str(cell)

    def close(self) -> None:
        """Call at the end of the log."""
        doubt, self._doubt = self._doubt, None
        if self.answer is None and doubt is not None:
            raise InputError(f"{doubt} can be read two ways. {self.advice}")
