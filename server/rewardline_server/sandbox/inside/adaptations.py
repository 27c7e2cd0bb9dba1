"""Changes to Python that keep the sandbox's refusals from failing a right program."""

import os
import sys
from collections.abc import Callable, Collection
from functools import wraps
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any


def install(root: str, packages: Collection[str], packages_path: Collection[str]) -> None:
    for name in ("chmod", "utime"):
        setattr(os, name, _ignored_under(root, getattr(os, name)))
    sys.meta_path.insert(sys.meta_path.index(PathFinder), _ListedPackages(packages, packages_path))


def _ignored_under(root: str, change: Callable[..., None]) -> Callable[..., None]:
    """Landlock cannot keep changes of modes and dates inside a folder, so seccomp refuses them everywhere.

    `shutil.copy` makes such changes in passing. In the scratch folder they succeed, and do nothing.
    """

    @wraps(change)
    def attempt(path: Any, *arguments: Any, **keywords: Any) -> None:
        if isinstance(path, int) or not os.fsdecode(os.path.abspath(path)).startswith(root):
            change(path, *arguments, **keywords)
        os.stat(path)

    return attempt


class _ListedPackages:
    """Makes a package that may not be read look absent, so that `except ImportError` works."""

    def __init__(self, packages: Collection[str], folders: Collection[str]) -> None:
        self._packages, self._folders = packages, tuple(folders)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if path is not None or name in self._packages or name in sys.stdlib_module_names:
            return None
        spec = PathFinder.find_spec(name)
        locations = [spec.origin or "", *(spec.submodule_search_locations or ())] if spec else []
        if any(location.startswith(self._folders) for location in locations):
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        return spec
