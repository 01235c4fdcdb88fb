import json
from collections import Counter
from dataclasses import dataclass

import pytest
import yaml
from support.live import Daemon, Receiver
from support.requirements import MISSING, reference_data
from support.running import Running
from support.simulated import Bench

from farwatch.cli import main


def pytest_unconfigure(config):
    """Ends the run with what was skipped, and how to install it."""
    terminal = config.pluginmanager.get_plugin("terminalreporter")
    reasons = (report.longrepr[2] for report in terminal.stats.get("skipped", []))
    missing = Counter(reason.partition(MISSING)[2] for reason in reasons if MISSING in reason)
    for what, tests in sorted(missing.items()):
        terminal.write_line(f"Skipped {tests} test{'s' * (tests > 1)} for lack of {what}")


@pytest.fixture(scope="session")
def data():
    """The folder of public reference data, which is not part of the repository."""
    return reference_data()


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    def assert_refused(self, *words):
        assert (self.status, self.out) == (2, "")
        for word in words:
            assert word in self.err


@pytest.fixture
def farwatch(capsys, tmp_path, monkeypatch):
    """Runs the command line in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        capsys.readouterr()
        status = main([str(argument) for argument in arguments])
        return Outcome(status, *capsys.readouterr())

    return run


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        if isinstance(content, dict):
            content = yaml.safe_dump(content, allow_unicode=True, sort_keys=False)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    return write


@pytest.fixture
def replay(farwatch, write):
    """Replays logs, given as their contents, and asks for JSON."""

    def replay(config, *logs):
        names = [write(f"log{index or ''}.csv", log) for index, log in enumerate(logs)]
        return farwatch("replay", "-c", write("config.yaml", config), *names, "--json")

    return replay


@pytest.fixture
def bench(tmp_path, monkeypatch):
    monkeypatch.setattr("farwatch.daemon.ingest.snapshots.SNAPSHOT_ROWS", 15)
    monkeypatch.setattr("farwatch.daemon.ingest.unit.LOOSE_CHUNKS", 4)
    monkeypatch.setattr("farwatch.daemon.store.samples.CHUNK_BYTES", 600)
    monkeypatch.setattr("farwatch.daemon.worker.ROUND_SECONDS", 0)
    benches = []

    def make(config):
        (folder := tmp_path / str(len(benches))).mkdir()
        benches.append(Bench(folder, config))
        return benches[-1]

    yield make
    for each in benches:
        each.store.close()


@pytest.fixture
def running(tmp_path):
    made = []

    def make(config, **source):
        (folder := tmp_path / f"running{len(made)}").mkdir()
        made.append(Running(folder, config | {"sources": [source]}))
        return made[-1]

    yield make
    for each in made:
        each.stop()


@pytest.fixture
def stopped(request):
    def stopped(peer):
        request.addfinalizer(peer.stop)
        return peer

    return stopped


@pytest.fixture
def receivers():
    every = [Receiver() for _ in range(3)]
    yield every
    for receiver in every:
        receiver.close()


@pytest.fixture
def daemon_for(tmp_path):
    made = []

    def make(config):
        made.append(Daemon(tmp_path, config))
        return made[-1]

    yield make
    for daemon in made:
        daemon.kill()


@pytest.fixture
def daemon(daemon_for):
    return lambda config: daemon_for(config).start()
