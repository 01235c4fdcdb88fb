"""What each source's rows have shown of how it writes times and numbers. It outlasts a restart."""

from typing import Any

from farwatch.core.specs import DAY
from farwatch.daemon.store.settings import Settings
from farwatch.formats.decode import Decoder
from farwatch.formats.rows import Rows
from farwatch.formats.times import TimeReader, day_order_inference


class Spellings:
    def __init__(self, settings: Settings, decoder: Decoder) -> None:
        self._settings, self._decoder = settings, decoder
        self._readers: dict[str, TimeReader] = {}
        nothing: Any = {"day_orders": {}, "decimal_marks": {}, "repeated_hours": {}}
        self._known = settings.get("spelling", nothing)
        for delimiter, mark in self._known["decimal_marks"].items():
            decoder.decimal_mark(delimiter).remembered = mark

    def reader_for(self, source: str) -> TimeReader:
        """For one message. Its numbers show by their size whether they are s or ms."""
        if (reader := self._readers.get(source)) is None:
            order = day_order_inference("input.time_format")
            reader = self._readers[source] = self._decoder.time_reader(None, order)
            reader.repeated_hour.resume(self._known["repeated_hours"].get(source, ()))
        orders = self._known["day_orders"]
        # A source that cannot tell yet follows the others, if they agree.
        agreed = next(iter(orders.values())) if len(set(orders.values())) == 1 else None
        reader.day_order.family.remembered = orders.get(source, agreed)
        reader.format = self._decoder.input.time_format
        return reader

    def learn(self, source: str, rows: Rows) -> None:
        reader, known = self._readers[source], self._known
        if (hour := reader.repeated_hour.progress()) and rows.times.min() > hour[-1][2] + 2 * DAY:
            reader.repeated_hour.rewind()
            hour = []
        learnt = {
            "day_orders": _with(known["day_orders"], source, reader.day_order.answer),
            "decimal_marks": known["decimal_marks"] | self._decoder.decimal_marks(),
            "repeated_hours": _with(known["repeated_hours"], source, hour),
        }
        if learnt != known:
            self._known = learnt
            self._settings.set("spelling", learnt)


def _with(known: dict[str, Any], source: str, value: object) -> dict[str, Any]:
    return known if value is None or not (value or source in known) else known | {source: value}
