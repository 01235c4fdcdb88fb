"""Programs and data that some tests need. Without them, those tests are skipped."""

import os
import shutil
from pathlib import Path

import pytest

from support import ROOT

MISSING = "Missing: "
"""Starts the reason for each such skip, so that the run can sum them up."""

_PACKAGES = {
    "chromium": "chromium",
    "mosquitto": "mosquitto",
    "mosquitto_passwd": "mosquitto",
    "openssl": "openssl",
    "prometheus-alertmanager": "prometheus-alertmanager",
    "promtool": "prometheus",
}


def _give_up(what, remedy):
    (pytest.fail if os.environ.get("FARWATCH_TEST_ALL") else pytest.skip)(
        f"{MISSING}{what}. {remedy}"
    )


def program(name, *other_names):
    path = os.pathsep.join([os.environ["PATH"], "/usr/sbin"])
    found = next(filter(None, (shutil.which(n, path=path) for n in (name, *other_names))), None)
    return found or _give_up(name, f"On Debian or Ubuntu: apt-get install {_PACKAGES[name]}")


def reference_data():
    folder = Path(os.environ.get("FARWATCH_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        # No script can install it, so only a run that should have it fails without it.
        remedy = "Set FARWATCH_DATA to its folder. docs/architecture.md lists the files."
        is_expected = os.environ.get("CI") or os.environ.get("FARWATCH_DATA")
        (pytest.fail if is_expected else pytest.skip)(
            f"{MISSING}the public reference data. {remedy}"
        )
    return folder
