"""The simulated plant, live: a daemon in a scratch folder, and a thread that posts to it."""

import itertools
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from farwatch.config import load_config
from farwatch.daemon.client import call
from farwatch.daemon.service import serve
from farwatch.demo import plant
from farwatch.errors import FarwatchError


def run(port: int, on_ready: Callable[[str], None]) -> None:
    with TemporaryDirectory(prefix="farwatch-") as folder:
        path = Path(folder, "live.yaml")
        path.write_text(plant.LIVE_CONFIG.replace("9470", str(port)))
        threading.Thread(target=_feed, args=(path, on_ready), daemon=True).start()
        serve(path)


def _feed(config: Path, on_ready: Callable[[str], None]) -> None:
    while not _call(config, "GET", "status"):
        time.sleep(0.2)
    origin, sent = time.time(), -plant.LIVE_HISTORY

    def moment(step: int) -> str:
        return datetime.fromtimestamp(int(origin) + step / plant.LIVE_RATE, UTC).isoformat()

    for number, (fault, start, length) in enumerate(plant.LIVE_FAULTS, 1):
        window = {"fault": fault, "start": moment(start), "end": moment(start + length)}
        _call(config, "PUT", f"faults/demo-{number}", window)
    scores = plant.live_scores()
    for turn in itertools.count():
        due = int((time.time() - origin) * plant.LIVE_RATE)
        _call(
            config,
            "POST",
            "samples",
            [{"time": moment(s), **next(scores)} for s in range(sent, due)],
        )
        if not turn:
            on_ready(load_config(config).daemon.page_address())
        sent = max(sent, due)
        time.sleep(1)


def _call(config: Path, method: str, path: str, body: object = None) -> bool:
    """The daemon may be starting or stopping."""
    with suppress(FarwatchError):
        call(config, method, path, body)
        return True
    return False
