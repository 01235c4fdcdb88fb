"""Finding the running daemon, also while its config is being edited and cannot be read."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from farwatch.config import Config, load_config
from farwatch.config.daemon import Daemon
from farwatch.config.load import validate
from farwatch.config.tree import read_yaml
from farwatch.errors import ConfigError


def _note(path: Path) -> Path:
    return path.with_name(f".{path.name}.running")


@contextmanager
def noted(path: Path, config: Config) -> Iterator[None]:
    """Leaves the address beside the config, if that folder can be written. It holds no secret."""
    daemon = config.daemon
    block: dict[str, object] = {"listen": daemon.listen.reveal()}
    block |= {"tls": daemon.tls.model_dump()} if daemon.tls else {}
    block |= {"token": name} if daemon.token and (name := daemon.token.as_variable()) else {}
    with suppress(OSError):
        _note(path).write_text(f"daemon: {json.dumps(block)}\n")
    try:
        yield
    finally:
        with suppress(OSError):
            _note(path).unlink()


def settings(path: Path) -> Daemon:
    """From the config, or else from just its `daemon` block, or else from the daemon's note."""
    try:
        return load_config(path, needs_fault_file=False).daemon
    except ConfigError:
        for file in (path, _note(path)):
            with suppress(ConfigError):
                if (tree := read_yaml(file, only=b"daemon")).data:
                    return validate(Daemon, tree, ("daemon",))
        raise
