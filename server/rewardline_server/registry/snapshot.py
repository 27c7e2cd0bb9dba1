"""A plug-in's source as it was at start-up, so that later edits on disk reach no worker."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.metadata import packages_distributions, version
from importlib.util import find_spec, spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType
from typing import NamedTuple

from rewardline.internal.plugins import is_installed
from rewardline_server.registry.outline import outline

_NOT_THE_USERS = {"rewardline", "rewardline_server", "rewardline_torch", "__main__", *sys.stdlib_module_names}


class ModuleFile(NamedTuple):
    path: Path
    content: bytes


@dataclass(eq=False)
class Snapshot(MetaPathFinder):
    """On `sys.meta_path`, it serves its modules in place of the files."""

    modules: dict[str, ModuleFile] = field(default_factory=dict)
    libraries: dict[str, str] = field(default_factory=dict)
    """The version of each installed distribution that they import."""

    @classmethod
    def take(cls, files: dict[str, Path], packages: Iterable[str]) -> "Snapshot":
        """Read these modules' files, the top-level `packages`, and whatever any of them imports."""
        snapshot, seen = cls(), set(_NOT_THE_USERS)
        pending, wanted = list(files.items()), set(packages)
        while pending or wanted:
            for package in wanted - seen:
                first = next(modules_in(package), None)
                if first and is_installed(first[1]):
                    snapshot.libraries |= {name: version(name) for name in _distributions().get(package, ())}
                else:
                    pending += modules_in(package)
            seen |= wanted
            wanted = set()
            for name, path in pending:
                snapshot.modules[name] = file = ModuleFile(path, path.read_bytes())
                wanted |= {each.partition(".")[0] for each in outline(file.content).imports} - {""}
            pending = []
        return snapshot

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        file = self.modules.get(fullname)
        if file is None or file.path.suffix != ".py":
            return None
        return spec_from_file_location(fullname, file.path, loader=_SnapshotLoader(fullname, file))

    def changed_library(self) -> str | None:
        """A library cannot be held in memory, so its version is checked instead."""
        return next((name for name, pinned in self.libraries.items() if version(name) != pinned), None)


class _SnapshotLoader(SourceFileLoader):
    def __init__(self, name: str, file: ModuleFile) -> None:
        super().__init__(name, str(file.path))
        self._content = file.content

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self._content, self.path)


def modules_in(package: str) -> Iterator[tuple[str, Path]]:
    """The name and file of each module of a top-level package, found without running it."""
    try:
        spec = find_spec(package)
    except ValueError:  # a module made at run time
        return
    if spec and spec.submodule_search_locations:
        for folder in spec.submodule_search_locations:
            for path in filter(Path.is_file, Path(folder).rglob("*.py")):
                parts = path.relative_to(folder).with_suffix("").parts
                yield ".".join((package, *parts)).removesuffix(".__init__"), path
    elif spec and spec.origin and spec.has_location:
        yield package, Path(spec.origin)


_distributions = cache(packages_distributions)
