"""`farwatch fault`"""

import json
import secrets
from argparse import Namespace
from datetime import UTC, datetime
from urllib.parse import quote

from farwatch.daemon.client import call
from farwatch.errors import FarwatchError, suggest
from farwatch.report import layout


def run(arguments: Namespace) -> int:
    config = arguments.config
    if arguments.action == "accept":
        answer = call(config, "POST", "fault-file/accept")
        problem = answer["problem"] or "The fault file is taken over."
        print(json.dumps(answer) if arguments.json else problem)
        return int(bool(answer["problem"]))
    if arguments.action == "add":
        window = {"fault": arguments.fault, "unit": arguments.unit}
        window |= {"start": _time(arguments.start), "end": _time(arguments.end)}
        windows = [call(config, "PUT", _path(arguments.id or secrets.token_hex(4)), window)]
    elif arguments.action == "remove":
        windows = [call(config, "DELETE", _path(arguments.id))]
    else:
        windows = call(config, "GET", "faults")["faults"]
    if arguments.action == "close":
        known = {window["id"]: window for window in windows}
        if arguments.id not in known:
            raise FarwatchError(
                f"there is no fault window {arguments.id!r}. {suggest(arguments.id, known)}"
            )
        windows = [
            call(
                config,
                "PUT",
                _path(arguments.id),
                known[arguments.id] | {"end": _time(arguments.end)},
            )
        ]
    if arguments.json:
        print(json.dumps({"faults": windows}, indent=2))
    elif windows:
        title = {"add": "Added", "close": "Closed", "remove": "Withdrawn"}.get(
            arguments.action, "Fault windows"
        )
        rows = (
            [
                w["id"],
                w["fault"],
                w["unit"] or "all",
                str(w["start"]),
                str(w["end"] or "open"),
                w["origin"],
            ]
            for w in windows
        )
        layout.show(layout.console(), title, ["Id", "Fault", "Unit", "Start", "End", "From"], rows)
        layout.print_notes(layout.console(), (w["note"] for w in windows if "note" in w))
    else:
        print("There are no fault windows.")
    return 0


def _path(id_: str) -> str:
    return f"faults/{quote(id_, safe='')}"


def _time(written: str | None) -> str | None:
    return datetime.now(UTC).isoformat(timespec="seconds") if written == "now" else written
