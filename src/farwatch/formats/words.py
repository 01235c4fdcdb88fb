"""Ready-made alarms that are written as words, as in an alarm journal."""

import numpy as np
from numpy.typing import NDArray

from farwatch.config import Input
from farwatch.formats import numbers
from farwatch.formats.names import name_of

USUAL_ON, USUAL_OFF = ("on", "alm", "active"), ("off", "rtn", "inactive")
_NO_NEWS = ("ack", "acked", "acknowledged")


class AlarmWords:
    def __init__(self, given: Input) -> None:
        own = given.alarm_words
        self._values = dict.fromkeys(_NO_NEWS if given.resample else (), numbers.empty(1)[0])
        for words, value in ((own.on if own else USUAL_ON, 1), (own.off if own else USUAL_OFF, 0)):
            self._values |= {name_of(word).casefold(): value for word in words}
        self.codes = {float(word): v for word, v in self._values.items() if word.isdecimal()}

    def read(
        self, scores: NDArray[np.float64], spellings: numbers.Spellings
    ) -> NDArray[np.float64]:
        """From the scores as they were read, where each word is a bad score with its spelling."""
        if not (self.codes or np.isnan(scores).any()):
            return scores
        read, bits = scores.copy(), scores.view(np.int64)
        for spelling in spellings.count(scores):
            if (value := self._values.get(spelling.casefold())) is not None:
                read[bits == spellings.bad_score(spelling).view(np.int64)] = value
        for code, value in self.codes.items():
            read[scores == code] = value
        return read
