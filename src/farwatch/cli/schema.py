"""`farwatch schema`"""

import json
from argparse import Namespace

from farwatch.config.schema import json_schema


def run(_: Namespace) -> int:
    print(json.dumps(json_schema(), indent=2))
    return 0
