"""Kills the daemon under load, again and again, and checks that nothing is lost or counted twice.

Run: scripts/setup test && .venv/bin/python scripts/kill.py [KILLS]
"""

import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from support.crashes import kill_repeatedly

if __name__ == "__main__":
    kills = int(sys.argv[1]) if len(sys.argv) > 1 else 200
    with tempfile.TemporaryDirectory() as folder:
        samples = kill_repeatedly(Path(folder), kills)
    print(f"After {kills} kills, all {samples:,} samples and every alert equal the engine's.")
