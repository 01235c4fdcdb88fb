import json
import random

import jsonschema
import pytest
import yaml
from support import ROOT

from farwatch import ConfigError
from farwatch.config import load_config

EXAMPLES = sorted((ROOT / "configs").glob("*.yaml"))


def test_every_problem_is_told_at_once_with_its_line(farwatch, write):
    config = """\
input:
  lable: fault
  timezone: Europe/Berln
monitors:
  a: {treshold: 3, window: 8h, alarm_when: over}
  a: {}
  b:
    threshold: 0,5
    constraints:
      - {metric: far, max: 5}
      - {metric: fdr, max: 0.9}
      - {metric: mar}
  c:
    constraints: [{metric: far, max: 1%}, {metric: far, max: 2%}]
faults: {file: fault.csv}
"""
    write("faults.csv", "start,end,fault")
    outcome = farwatch("check", "-c", write("plant.yaml", config))
    expected = [
        (2, "Did you mean 'label'?"),
        (3, "Did you mean 'Europe/Berlin'?"),
        (5, "Did you mean 'above'?"),
        (5, "needs a time column"),
        (5, "Did you mean 'threshold'?"),
        (6, "repeats the key on line 5"),
        (8, "Did you mean 0.5?"),
        (10, "monitors.b.constraints[0].max: 5 is not a rate between 0 and 1. Did you mean 5%?"),
        (11, "Did you mean 'min'?"),
        (12, "needs a limit"),
        (14, "Give each a `name`"),
        (15, "Did you mean 'faults.csv'?"),
    ]
    assert outcome.status == 2
    for problem, (line, words) in zip(outcome.err.splitlines(), expected, strict=True):
        assert problem.startswith(f"plant.yaml:{line}: ")
        assert words in problem


def test_names_stay_text(replay):
    config = "input: {label: NO}\nmonitors:\n  on:\n  010:\n  1:30:\n"
    report = replay(config, "on,010,1:30,NO\n1,1,1,0\n").json
    assert [stream["monitor"] for stream in report["streams"]] == ["on", "010", "1:30"]


def test_defaults_patterns_and_anchors(replay):
    config = """
        input: {label: FIC-label}
        defaults: {threshold: 5}
        monitors:
          FIC-2: &low {threshold: 1}
          "FIC-*":
          other: {<<: *low, score: FIC-1, alarm_when: below}
    """
    report = replay(config, "FIC-1,FIC-2,FIC-3,TIC-1,FIC-label\n3,3,7,7,0\n").json
    alarms = [(stream["monitor"], stream["total"]["fp"]) for stream in report["streams"]]
    assert alarms == [("FIC-2", 1), ("FIC-1", 0), ("FIC-3", 1), ("other", 0)]


def test_a_pattern_that_matches_nothing_is_an_error(replay):
    replay({"monitors": {"FIC-*": {}}}, "TIC-1\n0\n").assert_refused("'FIC-*'")


def test_ready_made_alarms_must_be_0_or_1(replay):
    config = {"monitors": {"s": {}}}
    assert replay(config, "s\nTRUE\nfalse\n1.0\nBad\n").json["streams"][0]["total"]["fp"] == 2
    replay(config, "s\n0\n0.7\n").assert_refused("log.csv:3", "threshold")


def test_durations_need_dates(replay):
    config = {"input": {"time": "t"}, "monitors": {"s": {"window": "1h"}}}
    replay(config, "t,s\n0,0\n").assert_refused("epoch_s")


@pytest.mark.parametrize(
    "text",
    [
        "a: &a [*a]",
        "".join(
            f"k{i}: &k{i} [{', '.join([f'*k{i - 1}' if i else 'x'] * 9)}]\n" for i in range(12)
        ),
        "[" * 5000,
        "monitors:\n\ts: {}",
        "monitors: {s: {window: 1e999999999}}",
        "monitors: [s]",
        "just text",
    ],
    ids=range(7),
)
def test_odd_files_get_a_message(farwatch, write, text):
    farwatch("check", "-c", write("c.yaml", text)).assert_refused("c.yaml:")


def test_damaged_configs_are_valid_or_refused(tmp_path):
    rng, source = random.Random(0), (ROOT / "configs/historian.yaml").read_text()
    pieces = [
        "[",
        "]",
        "{",
        "}",
        ":",
        ",",
        "\n",
        "- ",
        "*",
        "%",
        "0",
        "~",
        "",
        " ",
        "[[1]]",
        "{a: 1}",
    ]
    refused = 0
    for _ in range(300):
        at = rng.randrange(len(source))
        (tmp_path / "c.yaml").write_text(
            source[:at] + rng.choice(pieces) + source[at + rng.randrange(9) :]
        )
        try:
            load_config(tmp_path / "c.yaml")
        except ConfigError as error:
            refused += all(
                problem.startswith(f"{tmp_path / 'c.yaml'}:") for problem in error.problems
            )
    assert refused > 100


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_examples_are_valid_and_fit_the_published_schema(farwatch, path):
    assert farwatch("check", "-c", path).status == 0
    schema = json.loads((ROOT / "configs/schema.json").read_text())
    assert schema == farwatch("schema").json, "run: farwatch schema > configs/schema.json"
    jsonschema.validate(yaml.safe_load(path.read_text()), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"monitors": {"s": {"treshold": 1}}}, schema)


def test_the_reference_names_every_setting(farwatch):
    schema, reference = farwatch("schema").json, (ROOT / "docs/config.md").read_text()
    keys = {key for block in (schema, *schema["$defs"].values()) for key in block["properties"]}
    assert {
        key for key in keys if f"`{key}`" not in reference and f"{key}:" not in reference
    } == set()
