import re
import subprocess
import sys

from support import ROOT


def test_damaged_input_gets_an_answer_or_a_message():
    command = [sys.executable, ROOT / "scripts/fuzz.py", "900"]
    outcome = subprocess.run(command, capture_output=True, text=True)
    assert outcome.returncode == 0, outcome.stdout + outcome.stderr
    assert 200 < int(re.search(r"(\d+) refused", outcome.stdout)[1]) < 800
