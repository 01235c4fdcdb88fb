"""`farwatch unit`"""

import json
from argparse import Namespace
from urllib.parse import quote

from farwatch.daemon.client import call


def run(arguments: Namespace) -> int:
    path = f"units/{quote(arguments.unit, safe='')}"
    if arguments.action == "retire":
        answer = call(arguments.config, "POST", f"{path}/retire")
        done = "has retired. Its totals stay in the report, and a new row brings it back."
    else:
        answer = call(arguments.config, "DELETE", path)
        done = "is removed, with its samples and its totals."
    print(json.dumps(answer) if arguments.json else f"Unit {arguments.unit!r} {done}")
    return 0
