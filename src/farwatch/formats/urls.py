"""Logs that fsspec reaches, such as `s3://plant/2024/`."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

lazy import fsspec

from farwatch.errors import InputError, require_extra


def is_url(text: str) -> bool:
    return re.match(r"\w[\w+.-]+://", text) is not None


def shown(url: str) -> str:
    """Without the parts that may hold a secret."""
    return re.sub(r"//[^/]*@", "//", url.partition("?")[0])


@contextmanager
def _reaching(url: str, name: str) -> Iterator[tuple[Any, str]]:
    require_extra("url", "a URL")
    try:
        yield fsspec.url_to_fs(url)
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(f"{name}: no such file, or it cannot be reached") from None
    except Exception as error:  # each kind of file system has errors of its own
        raise InputError(f"{name}: {str(error).replace(url, name)}") from None


def expand(url: str, log_name: re.Pattern[str]) -> list[str]:
    """The files that a URL, a folder's URL or a glob stands for."""
    with _reaching(url, shown(url)) as (system, path):
        if "*" in shown(url):
            found = [
                p for p, about in system.glob(path, detail=True).items() if about["type"] == "file"
            ]
        elif system.info(path)["type"] == "directory":
            found = [p for p in system.find(path) if log_name.fullmatch(p.rpartition("/")[2])]
        else:
            return [url]
        if not found:
            raise InputError(f"{shown(url)}: there is no log there")
        # A listing leaves out the scheme and the host, which come before the path's fixed part.
        fixed = path.partition("*")[0].rstrip("/")
        return [
            url[: url.rfind(fixed)] + p if fixed in url else system.unstrip_protocol(p)
            for p in found
        ]


def open_url(url: str, name: str) -> Any:
    with _reaching(url, name) as (system, path):
        return system.open(path, "rb")


def size(url: str, name: str) -> int:
    with _reaching(url, name) as (system, path):
        return int(system.size(path) or 0)
