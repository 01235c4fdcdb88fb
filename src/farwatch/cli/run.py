"""`farwatch run`"""

import json
import logging
from argparse import Namespace
from datetime import UTC, datetime

from farwatch.daemon.service import serve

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
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLines())
    for name in ("farwatch", "uvicorn"):
        logging.getLogger(name).addHandler(handler)
        logging.getLogger(name).setLevel(logging.INFO)
    serve(arguments.config)
    return 0
