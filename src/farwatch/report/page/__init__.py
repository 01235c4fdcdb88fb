"""One set of views for a replay's HTML file and the daemon's dashboard.

Python works out every figure and sentence. The scripts in `static` only lay them out.
"""

import base64
import gzip
import hashlib
from functools import cache
from importlib import resources
from typing import Any

import pydantic_core

_SCRIPTS = ("elements", "charts", "views", "live", "main")
PLOTLY_PATH = "static/plotly.min.js"


def _static(name: str) -> str:
    return resources.files(__name__).joinpath("static", name).read_text()


@cache
def plotly() -> str:
    return resources.files("plotly").joinpath("package_data", "plotly.min.js").read_text()


def report_file(document: dict[str, Any]) -> bytes:
    """Packed, the data is a fifth of the size, and no name in it can be taken for markup."""
    packed = gzip.compress(pydantic_core.to_json(document, inf_nan_mode="null"), 6, mtime=0)
    data = f'<script type="text/plain" id="data">{base64.b64encode(packed).decode()}</script>'
    library = f'<script type="text/plain" id="plotly">{plotly()}</script>'
    return _page(data + library, f"script-src {_digest(plotly())}").encode()


@cache
def dashboard() -> str:
    """It holds no data, and asks the daemon for it."""
    library = f'<script type="text/plain" id="plotly" data-src="{PLOTLY_PATH}"></script>'
    return _page(library, "connect-src 'self'; script-src 'self'")


def _page(before: str, sources: str) -> str:
    script = "\n".join(_static(f"{name}.js") for name in _SCRIPTS)
    policy = "default-src 'none'; base-uri 'none'; form-action 'none'; img-src data: blob:; "
    parts = {
        # Nothing here evaluates text, but tools that take screenshots of a page do.
        "policy": f"{policy}style-src 'unsafe-inline'; {sources} {_digest(script)} 'unsafe-eval'",
        "style": _static("style.css"),
        "scripts": f"{before}\n<script>{script}</script>",
    }
    return _static("page.html").format(**parts)


def _digest(script: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"
