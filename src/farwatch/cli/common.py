"""What the commands that read logs share: standard input, progress and JSON output."""

import shutil
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import pydantic_core
from numba.core import event
lazy import rich.console
lazy import rich.progress

from farwatch.errors import FarwatchError
from farwatch.formats import files
from farwatch.formats.files import Log
from farwatch.replay import Progress

QUIET_SECONDS = 1.0
"""A shorter wait needs no progress bar."""


@contextmanager
def open_logs(arguments: Sequence[str], unless: Path | None = None) -> Iterator[list[Log]]:
    """Pipes are copied to temporary files, since a log may have to be read twice."""
    if not arguments and (sys.stdin is None or sys.stdin.isatty()):
        raise FarwatchError("name a log, or pipe one in")
    with ExitStack() as stack:
        logs = []
        for argument in dict.fromkeys(arguments or ["-"]):
            path = Path(argument)
            if argument != "-" and (path.is_file() or path.is_dir() or not path.exists()):
                logs += files.find([argument], unless)
                continue
            copy = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="farwatch-")), "log")
            name = "standard input" if argument == "-" else argument
            try:
                source = (
                    sys.stdin.buffer if argument == "-" else stack.enter_context(path.open("rb"))
                )
                with copy.open("wb") as file:
                    shutil.copyfileobj(source, file)
            except OSError as error:
                raise FarwatchError(
                    f"{name}: cannot keep a temporary copy: {error.strerror}"
                ) from None
            logs.append(Log(copy, name))
        yield list({log.path.resolve(): log for log in logs}.values())


@contextmanager
def progress_bar() -> Iterator[Progress]:
    started: float | None = None
    with ExitStack() as stack:
        bar: Any = None

        def update(doing: str, done: float) -> None:
            nonlocal bar, started
            started = started or time.monotonic()
            if bar is None and time.monotonic() - started > QUIET_SECONDS and sys.stderr.isatty():
                console = rich.console.Console(stderr=True)
                bar = stack.enter_context(rich.progress.Progress(console=console, transient=True))
                bar.add_task(doing, total=1)
            if bar is not None:
                bar.update(bar.task_ids[0], description=doing, completed=done)

        yield update


class _CompileNotice(event.Listener):  # type: ignore[misc]
    was_given = False

    def on_start(self, _: object) -> None:
        if not self.was_given:
            self.was_given = True
            print("Compiling the engine. This happens once, and takes a moment.", file=sys.stderr)

    def on_end(self, _: object) -> None:
        """Numba requires it."""


event.register("numba:compile", _CompileNotice())


def print_json(document: object) -> None:
    sys.stdout.flush()
    indent = 2 if sys.stdout.isatty() else None
    text = pydantic_core.to_json(document, indent=indent, ensure_ascii=True, inf_nan_mode="strings")
    # JSON has no infinity, but every reader takes a number this large for it.
    text = text.replace(b'"threshold":"Infinity"', b'"threshold":1e999')
    print(text.replace(b'"threshold":"-Infinity"', b'"threshold":-1e999').decode())


def refuse_to_overwrite(outputs: Sequence[Path], inputs: Sequence[Path | None]) -> None:
    for output in outputs:
        if output.exists() and any(p and p.exists() and p.samefile(output) for p in inputs):
            raise FarwatchError(
                f"{output} is one of the inputs. Choose another name for the output."
            )
