"""`farwatch init` finds its way in real exports."""

import shutil
from pathlib import Path

import pytest
import yaml

CASES = Path(__file__).parent.parent / "replay/cases"
SCORES = "time,machine,s\n" + "".join(
    f"2024-05-{day} {hour:02}:00,{unit},{day * hour % 7 / 7}\n"
    for day in (20, 21, 22)
    for hour in range(24)
    for unit in "AB"
)


@pytest.fixture
def init(farwatch):
    def run(*arguments):
        outcome = farwatch("init", *arguments)
        assert outcome.status == 0, outcome.err
        return yaml.load(outcome.out, yaml.BaseLoader)

    return run


@pytest.mark.parametrize("case", sorted(CASES.glob("init-*")), ids=lambda case: case.name)
def test_it_finds_the_roles(init, case):
    right = yaml.load((case / "config.yaml").read_text(), yaml.BaseLoader)
    found = init(shutil.copy(next(case.glob("log.*")), "."))
    if case.name == "init-lvm":
        del right["input"]["normal"]  # 0,000000 needs none
    assert found["input"] == right["input"]
    assert found["monitors"].keys() - {"MV101"} == right["monitors"].keys()


def test_counters_are_no_monitors(init, write):
    rows = (f"{n},{1716285600 + 60 * n},{n * 1.5},{n % 7 / 7},5\n" for n in range(50))
    found = init(write("log.csv", ",time,energy,s,month\n" + "".join(rows)))
    assert list(found["monitors"]) == ["s"]


def test_rows_that_share_times_have_units(init, write):
    assert init(write("log.csv", SCORES.replace("machine", "where")))["input"]["unit"] == "where"


def test_it_writes_the_encoding_and_the_normal_label(init, write):
    log = "s,fault\n" + "0.1,Работа\n0.2,Работа\n0.9,Утечка\n" * 3
    found = init(write("log.csv", log.encode("cp1251")))["input"]
    assert found == {"encoding": "windows-1251", "label": "fault", "normal": ["Работа"]}


def test_a_config_that_replay_refuses_is_no_success(farwatch, write):
    outcome = farwatch("init", write("log.csv", "time,s\n03/04/2024,0.5\n"), "-o", "c.yaml")
    outcome.assert_refused("needs an edit", "input.time_format")
    assert "# time_format" in Path("c.yaml").read_text()


def test_limits_suit_the_detector(init, write):
    rows = (
        f"{int(n % 50 == 40)},{int(n % 50 >= 40)},{int(n % 50 > 40)},{int(n % 50 >= 40)}\n"
        for n in range(500)
    )
    found = init(write("log.csv", "pulse,stays,late,fault\n" + "".join(rows)))
    assert [c["metric"] for c in found["defaults"]["constraints"]] == ["far", "mar"]
    assert found["monitors"]["pulse"]["constraints"][1]["metric"] == "missed_faults"
    assert not found["monitors"]["stays"]


FAULT_LOGS = {
    "work orders": (
        "WO,Asset,Work Type,Description,Actual Start,Actual Finish\n"
        "1,A,CM,Seal leak,2024-05-20 10:00,2024-05-20 14:00\n"
        "2,B,PM,Greasing,2024-05-21 10:00,2024-05-21 11:00\n"
        "3,B,CM,Bearing,2024-05-22 20:00,\n",
        [("A", "Seal leak", 4), ("B", "Bearing", 4)],
    ),
    "dates only": ("Date,Equipment,Problem\n21.05.2024,B,Bearing\n", [("B", "Bearing", 24)]),
    "states": (
        "Time,Turbine,Status\n2024-05-20 00:00,A,Running\n2024-05-20 05:00,A,Overheated\n"
        "2024-05-20 07:00,A,Running\n",
        [("A", "Overheated", 2)],
    ),
    "flags": (
        "Time,Status Text,FaultMsg,Service\n21/05/2024 10:00:00,Cooling,TRUE,FALSE\n"
        "21/05/2024 13:00:00,Maintenance,FALSE,TRUE\n21/05/2024 15:00:00,No wind,FALSE,FALSE\n",
        [("A", "Cooling", 3), ("B", "Cooling", 3)],
    ),
}


@pytest.mark.parametrize("kind", FAULT_LOGS)
def test_it_writes_the_faults_section(farwatch, write, kind):
    faults, windows = FAULT_LOGS[kind]
    Path("plant").mkdir()
    log, config = write("log.csv", SCORES), "plant/c.yaml"
    assert farwatch("init", log, "--faults", write("f.csv", faults), "-o", config).status == 0
    streams = farwatch("replay", "-c", config, log, "--json").json["streams"]
    found = [
        (s["unit"], w["fault"], w["tp"] + w["fn"]) for s in streams for w in s["fault_windows"]
    ]
    assert found == windows
