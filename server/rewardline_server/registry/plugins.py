"""Find and import the code that registers rewards."""

import sys
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any

from rewardline import ConfigError, reward
from rewardline.internal.plugins import Plugin, is_installed, is_users_code
from rewardline.internal.registry import derive_name
from rewardline.internal.validation import within
from rewardline.reward_function import REWARDS
from rewardline_server.registry.hubs.verifiers import is_rubric
from rewardline_server.registry.snapshot import Snapshot, modules_in

ENTRY_POINT_GROUP = "rewardline.rewards"


@dataclass(frozen=True)
class RewardPlugin(Plugin):
    snapshot: Snapshot | None = field(default=None, compare=False, repr=False)
    """Its source at start-up, which is what workers run."""

    def load(self) -> ModuleType:
        """Import it, and register its target if that does not register itself."""
        module = self._load_snapshot(self.snapshot) if self.snapshot else super().load()
        if self.target:
            target: Any = getattr(module, self.target, None)
            if not is_rubric(target):  # the one kind of reward that cannot be called
                target = self.find_target(module)
            if all(definition.target is not target for definition in REWARDS.values()):
                reward(target, name=derive_name(self.target, "reward"))
        return module

    def load_and_pin(self) -> "RewardPlugin":
        """Load it, and return a copy that holds its source."""
        before = set(sys.modules)
        module = self.load()
        package, path = module.__name__.partition(".")[0], self.locate()
        # One reward of an installed framework counts by the framework's version: it is too large to read.
        alone = self.file or (self.target and is_installed(path))
        files = {module.__name__: path} if alone else dict(modules_in(package))
        packages = {package} if alone and not self.file else set()
        packages |= {name.partition(".")[0] for name in sys.modules.keys() - before if _is_local(name)}
        return replace(self, module=module.__name__, snapshot=Snapshot.take(files, packages))

    def _load_snapshot(self, snapshot: Snapshot) -> ModuleType:
        if library := snapshot.changed_library():
            raise ConfigError(f"plug-in {self}: {library} was replaced after start-up; restart the service")
        sys.meta_path.insert(0, snapshot)
        return Plugin(self.module, folder=self.folder).load()


BUILT_IN = RewardPlugin("rewardline_server.rewards.all")


def load_all(plugins: Sequence[str], base: Path, named: Collection[str]) -> dict[str, Plugin]:
    """Load the built-ins, entry points and `plugins`, and say which source registered each reward."""
    BUILT_IN.load()
    origins: dict[str, Plugin] = dict.fromkeys(REWARDS, BUILT_IN)
    for place, source in _sources(plugins, base, named):
        before = dict(REWARDS)
        with within(place):
            pinned = source.load_and_pin()
        origins |= {
            name: pinned for name, definition in REWARDS.items() if before.get(name) is not definition
        }
    return origins


def _is_local(module: str) -> bool:
    """Whether an imported module is a file of the user's. It may have been imported by a computed name."""
    file = getattr(sys.modules[module], "__dict__", {}).get("__file__")
    return isinstance(file, str) and Path(file).is_absolute() and is_users_code(Path(file), module)


def _sources(
    plugins: Sequence[str], base: Path, named: Collection[str]
) -> Iterator[tuple[str, RewardPlugin]]:
    for entry in entry_points(group=ENTRY_POINT_GROUP):
        yield f"entry point {entry.name!r}", RewardPlugin(entry.module)
    for index, text in enumerate(plugins):
        place, path = f"plugins[{index}]", (base / Path(text).expanduser()).resolve()
        with within(place):
            sources = _in_folder(path, named) if path.is_dir() else [RewardPlugin.parse(text, base)]
        yield from ((place, source) for source in sources)


def _in_folder(folder: Path, named: Collection[str]) -> list[RewardPlugin]:
    """The files that are called after a reward that the config names."""
    files = [
        file
        for file in sorted(folder.glob("*.py"))
        if file.stem in named or file.stem.removesuffix("_reward") in named
    ]
    if not (folder / "__init__.py").exists():
        return [RewardPlugin(file.stem, file, folder) for file in files]
    modules = [folder.name, *(f"{folder.name}.{file.stem}" for file in files)]
    return [RewardPlugin(module, folder=folder.parent) for module in modules]
