"""`farwatch run`"""

import json
import logging
import signal
import threading
from argparse import Namespace
from datetime import UTC, datetime

lazy from farwatch.daemon.service import serve

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "color_message"}


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
        } | {key: value for key, value in vars(record).items() if key not in _STANDARD}
        if record.exc_info:
            entry["traceback"] = self.formatException(record.exc_info)
        return json.dumps(entry, default=str)


def run(arguments: Namespace) -> int:
    hangup = threading.Event()
    if hasattr(signal, "SIGHUP"):  # before the slow imports, during which it would kill
        signal.signal(signal.SIGHUP, lambda *_: hangup.set())
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLines())
    for name in ("farwatch", "uvicorn"):
        logging.getLogger(name).addHandler(handler)
        logging.getLogger(name).setLevel(logging.INFO)
    serve(arguments.config, hangup)
    return 0
