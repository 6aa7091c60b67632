"""The rules of docs/architecture.md, read off the source."""

import ast
import re

from support import ROOT

import cobaya_fisherbias as fb

PACKAGE = ROOT / "cobaya_fisherbias"
TREES = {path.relative_to(PACKAGE): ast.parse(path.read_text()) for path in sorted(PACKAGE.rglob("*.py"))}
# The package's own `__init__.py` imports nothing, and `__main__.py` only starts the command line.
MODULES = {path: tree for path, tree in TREES.items() if not str(path).startswith("__")}


def nodes(kind):
    return [(path, node) for path, tree in MODULES.items() for node in ast.walk(tree) if isinstance(node, kind)]


def top_of(path):
    return path.parts[0].removesuffix(".py")


def own_imports():
    """(the importing file, the imported module as a list of names)."""
    return [
        (path, [*path.parts[: -node.level], *node.module.split(".")])
        for path, node in nodes(ast.ImportFrom)
        if node.level and node.module
    ]


def layers():
    """The names in the manual's table of the layout, in its order."""
    table = (ROOT / "docs" / "architecture.md").read_text().split("## Layout")[1].split("\n## ")[0]
    cells = re.findall(r"^\| (`.*?) \|", table, re.MULTILINE)
    return [name.removesuffix(".py") for cell in cells for name in re.findall("`(.*?)`", cell)]


def test_the_manual_lists_every_package_and_imports_point_up_its_table():
    order = layers()
    assert sorted(order) == sorted({top_of(path) for path in MODULES})
    assert [(path, to) for path, to in own_imports() if order.index(to[0]) > order.index(top_of(path))] == []


def test_no_command_calls_another():
    assert [(path, to) for path, to in own_imports() if to[-1] == "command"] == []


def test_no_package_shares_its_name_with_a_public_one():
    assert not set(layers()) & set(fb.__all__)


def test_the_packages_on_arrays_import_no_cobaya():
    imported = [(path, node.module or "") for path, node in nodes(ast.ImportFrom) if not node.level]
    imported += [(path, each.name) for path, node in nodes(ast.Import) for each in node.names]
    users = {top_of(path) for path, name in imported if name.split(".")[0] in ("cobaya", "camb")}
    assert not users & {"inference", "survey", "cosmology", "lensing"}


def test_only_host_touches_private_names_that_another_file_defines():
    defined = {(path, node.name) for path, node in nodes(ast.FunctionDef)}
    defined |= {(path, node.attr) for path, node in nodes(ast.Attribute) if isinstance(node.ctx, ast.Store)}
    defined |= {(path, node.target.id) for path, node in nodes(ast.AnnAssign) if isinstance(node.target, ast.Name)}
    touched = {(path, node.attr) for path, node in nodes(ast.Attribute) if re.match("_[a-z]", node.attr)}
    # These are Python's own. Before 3.14 it has no public way to kill a pool's processes.
    foreign = {(str(path), name) for path, name in touched - defined if name not in ("_exit", "_replace")}
    assert {(path, name) for path, name in foreign if not path.startswith("host")} == set()


def test_no_global_statement_and_no_hidden_copies():
    assert nodes(ast.Global) == []
    assert [path for path, node in nodes(ast.FunctionDef) if node.name == "__deepcopy__"] == []


def test_hasattr_is_asked_only_of_other_peoples_objects():
    asking = {str(path) for path, node in nodes(ast.Name) if node.id == "hasattr"}
    assert asking <= {"formats/sacc_files.py"}
