import ast
from importlib import import_module
from pathlib import Path

import pytest

import foldlog.replay


@pytest.mark.parametrize("package", [foldlog, foldlog.replay])
def test_a_program_finds_the_names_that_a_type_checker_does(package):
    [checked] = [node for node in ast.parse(Path(package.__file__).read_text()).body if type(node) is ast.If]
    homes = {alias.asname: node.module for node in checked.body for alias in node.names}
    assert package.__all__ == sorted(homes) and homes.keys() <= set(dir(package))
    for name, home in homes.items():
        assert getattr(package, name) is getattr(import_module(home), name)
    with pytest.raises(AttributeError, match="no attribute 'nothing'"):
        package.nothing  # noqa: B018
