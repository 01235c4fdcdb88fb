"""`farwatch source`"""

from argparse import Namespace
from urllib.parse import quote

from farwatch.daemon.client import call


def run(arguments: Namespace) -> int:
    path = f"sources/{quote(arguments.source, safe='')}"
    if arguments.action == "retry":
        left = call(arguments.config, "POST", f"{path}/retry")["set_aside"]
        print(f"Still set aside: {left:,}." if left else "Nothing is set aside any more.")
        return int(left > 0)
    head = None
    for entry in call(arguments.config, "GET", f"{path}/set-aside"):
        print(entry["head"] * (entry["head"] != head) + entry["lines"], end="")
        head = entry["head"]
    return 0
