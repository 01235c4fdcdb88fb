"""Small logs, each with a config and its right answer."""

import json
from pathlib import Path

import pytest
from support.subset import assert_subset

CASES = sorted((Path(__file__).parent / "cases").iterdir())


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(farwatch, case):
    expected = json.loads((case / "expected.json").read_text())
    outcome = farwatch("replay", "-c", case / "config.yaml", *sorted(case.glob("log*.*")), "--json")
    if "error" in expected:
        outcome.assert_refused(*expected["error"])
    else:
        assert_subset(expected, outcome.json)
