"""Public names that are imported when they are first used, so that a program pays only for those it uses."""

from typing import Any


def offer(package: dict[str, Any], names_by_module: dict[str, str]) -> None:
    """Adds the names to a package's globals. Those of one module are separated by spaces."""
    homes = {name: module for module, names in names_by_module.items() for name in names.split()}

    def find(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"module {package['__name__']!r} has no attribute {name!r}")
        package[name] = getattr(__import__(f"foldlog.{homes[name]}", fromlist=[name]), name)
        return package[name]

    package.update(__all__=sorted(homes), __getattr__=find, __dir__=lambda: sorted({*package, *homes}))
