"""What pyproject.toml declares matches the tree. `.ci/install` checks the installed package itself."""

import ast
import re
import sys
import tomllib
from itertools import chain

import pytest

from tests.manual import ROOT

SETTINGS = tomllib.loads((ROOT / "pyproject.toml").read_text())
SETUP, EXTRAS = SETTINGS["tool"]["setuptools"], SETTINGS["project"]["optional-dependencies"]
OUR_OWN = {"benchmarks", "foldlog", "tests"}
# A module whose name is not that of the requirement that brings it.
REQUIREMENTS = {
    "agents": "openai_agents",
    "pydantic_ai": "pydantic_ai_slim",
    "pydantic": "openai",
    "yarl": "aiohttp",
}


def source_files(folder):
    """Without those behind the symlinks in src/foldlog, which are for type checkers."""
    return [file for file in (ROOT / folder).rglob("*.py") if file == file.resolve()]


def imported_by(file):
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from [alias.name.partition(".")[0] for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            yield node.module.partition(".")[0]


def test_every_package_of_the_tree_is_listed_once():
    found = {
        ".".join([name, *file.parent.relative_to(ROOT / folder).parts])
        for name, folder in SETUP["package-dir"].items()
        for file in source_files(folder)
    }
    assert sorted(SETUP["packages"]) == sorted(found)


@pytest.mark.parametrize(
    ("folders", "extras"),
    [
        (["engine", "projections", "replay", "src/foldlog"], ["encryption", "postgres"]),
        (["tests"], ["test", "clients"]),
    ],
    ids=["source", "tests"],
)
def test_all_that_is_imported_is_required(folders, extras):
    required = chain(SETTINGS["project"]["dependencies"], *[EXTRAS[extra] for extra in extras])
    declared = {re.match(r"[\w-]+", requirement)[0].replace("-", "_") for requirement in required}
    imported = {name for folder in folders for file in source_files(folder) for name in imported_by(file)}
    foreign = imported - sys.stdlib_module_names - OUR_OWN
    assert {REQUIREMENTS.get(name, name) for name in foreign} - declared == set()
