"""The manual's commands, configs and links. Its Python examples run as doctests."""

import re
import shlex

import pandas as pd
import pytest
import yaml
from support import ROOT
from support.sensors import plant

from farwatch.cli.arguments import parser
from farwatch.config import load_config

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, kind):
    return re.findall(rf"```{kind}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def commands(page):
    lines = (line for block in blocks(page, "sh") for line in block.splitlines())
    words = (shlex.split(re.sub(r"\[.*\]", "", line), comments=True) for line in lines)
    return [line[1:] for line in words if line and line[0].endswith("farwatch")]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_parse_configs_load_and_links_lead_somewhere(page):
    for command in commands(page):
        parser().parse_args(command)
    for block in map(yaml.safe_load, blocks(page, "yaml")):
        if "tests" not in block:
            load_config({"monitors": {"s": None}} | block)
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]


def test_the_walk_through_runs(farwatch, tmp_path):
    frame = plant(6000, 0, slice(3000, 3300))
    frame = frame.assign(time=pd.to_datetime(frame.t, unit="s"), fault=frame.y, T2=frame.x2)
    frame[["time", "fault", "T2"]].to_csv(tmp_path / "export.csv", index=False)
    for command in commands(ROOT / "docs/walkthrough.md"):
        outcome = farwatch(*command)
        assert outcome.status == 0, outcome.err
    assert "threshold" in outcome.out


def test_the_scorer_example_runs(farwatch, write, tmp_path):
    page = ROOT / "docs/scorers.md"
    write("plant.yaml", blocks(page, "yaml")[0])
    for seed, month in enumerate(("january", "february", "march")):
        frame = plant(9000, seed, slice(8000, 8300)).rename(
            columns={"t": "timestamp", "y": "fault"}
        )
        frame.to_csv(tmp_path / f"{month}.csv", index=False)
    for command in commands(page)[:3]:
        outcome = farwatch(*command)
        assert outcome.status == 0, outcome.err
    assert "x2" in outcome.out.partition("Driven by")[2]


def test_the_rule_test_example_passes(farwatch, write):
    write("plant.yaml", blocks(ROOT / "docs/config.md", "yaml")[0])
    tests = write("plant.tests.yaml", blocks(ROOT / "docs/thresholds.md", "yaml")[0])
    assert farwatch("test", tests).status == 0
