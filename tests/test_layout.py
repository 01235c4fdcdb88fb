"""What `lint-imports` does not check of the source's layout."""

import ast
import graphlib
import re
import subprocess
import sys

from support import ROOT

SOURCE = ROOT / "src"
MODULES = {
    ".".join(path.relative_to(SOURCE).with_suffix("").parts).removesuffix(".__init__"): path
    for path in SOURCE.rglob("*.py")
}


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            for name in (f"{node.module}.{alias.name}" for alias in node.names):
                yield name if name in MODULES else node.module


def test_no_imports_form_a_circle():
    graph = {name: set(imports_of(path)) & MODULES.keys() for name, path in MODULES.items()}
    assert set(graphlib.TopologicalSorter(graph).static_order()) == MODULES.keys()


def test_all_sql_is_in_the_store():
    statement = re.compile(r'"(select .* from|insert into|replace into|delete from|pragma) ')
    packages = {path.parent.name for path in MODULES.values() if statement.search(path.read_text())}
    assert packages == {"store"}


def test_the_command_line_starts_without_heavy_libraries():
    code = "import sys, farwatch.cli; farwatch.cli.parser(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"numba", "numpy", "pyarrow", "pydantic", "river"}.isdisjoint(loaded)
