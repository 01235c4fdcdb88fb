"""Users' names as YAML that reads back as the same text."""

import json
import re
from collections.abc import Iterable


def text(name: str) -> str:
    is_plain = re.fullmatch(r"[^\W\d]\w*", name) and name != "null"
    return name if is_plain else json.dumps(name, ensure_ascii=not name.isprintable())


def items(names: Iterable[str]) -> str:
    return f"[{', '.join(map(text, names))}]"


def one_or_more(names: list[str]) -> str:
    return text(names[0]) if len(names) == 1 else items(names)
