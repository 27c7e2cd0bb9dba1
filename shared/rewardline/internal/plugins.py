"""Import users' code, named as `file.py`, `package.module`, or either with `:name` after it."""

import importlib
import sys
import sysconfig
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from importlib.machinery import SourceFileLoader
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, Self

from rewardline.errors import ConfigError, RewardlineError
from rewardline.internal.registry import unknown

_OUR_PACKAGES = {"rewardline", "rewardline_server", "rewardline_torch", "rewardline_trainer"}
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")


@dataclass(frozen=True)
class Plugin:
    """A file, or a module with the folder that holds it if it is not installed."""

    module: str
    file: Path | None = None
    folder: Path | None = None
    target: str | None = None
    """The name of a function or class in it."""

    @classmethod
    def parse(cls, text: str | Path, base: Path = Path()) -> Self:
        """Relative paths, and modules that are not installed, are looked for in `base`."""
        place, target = _split_target(str(text), base)
        path = (base / Path(place).expanduser()).resolve()
        if path.is_file():
            return cls(path.stem, path, path.parent, target)
        if all(part.isidentifier() for part in place.split(".")) and not place.endswith(".py"):
            return cls(place, folder=base.resolve(), target=target)
        raise ConfigError(
            f"{path} is a folder; name a file in it" if path.is_dir() else f"{path} does not exist"
        )

    def __str__(self) -> str:
        return str(self.file or self.module) + (f":{self.target}" if self.target else "")

    def locate(self) -> Path:
        """Its file, without running it. Its neighbours become importable."""
        if self.folder and str(self.folder) not in sys.path:
            sys.path.append(str(self.folder))  # last, so that a `random.py` there shadows nothing
        if self.file:
            return self.file
        spec = find_spec(self.module)
        if spec is None or spec.origin is None:
            raise ModuleNotFoundError(f"no file, folder or module is named {self.module!r}")
        return Path(spec.origin)

    def load(self) -> ModuleType:
        """Import it, once in a process. Raises `ConfigError`."""
        try:
            path = self.locate()
            return _import_file(path) if self.file else importlib.import_module(self.module)
        except (Exception, SystemExit) as error:
            raise ConfigError(f"plug-in {self} failed to load: {describe(error)}") from error

    def load_target(self) -> Callable[..., Any]:
        """The function or class that it names. Raises `ConfigError`."""
        return self.find_target(self.load())

    def find_target(self, module: ModuleType) -> Callable[..., Any]:
        if self.target is None:
            raise ConfigError(f"name a function or class, as in {self}:name")
        target: Callable[..., Any] | None = getattr(module, self.target, None)
        if not callable(target):
            known = [
                name for name, value in vars(module).items() if callable(value) and not name.startswith("_")
            ]
            raise ConfigError(
                f"plug-in {self} failed to load: {unknown('function or class', self.target, known)}"
            )
        return target


def describe(error: BaseException) -> str:
    """An exception and the user's own line that led to it, or else the line that raised it."""
    if isinstance(error, RewardlineError):
        return str(error)
    frames = [] if isinstance(error, SyntaxError) else list(traceback.walk_tb(error.__traceback__))
    lines = [(Path(frame.f_code.co_filename), number, frame.f_globals) for frame, number in frames]
    own = [line for line in lines if is_users_code(line[0], line[2].get("__name__", ""))]
    place = ""
    if lines:
        file, number, _ = (own or lines)[-1]
        place = "" if file == Path(__file__) else f" ({file.name}, line {number})"
    return f"{type(error).__name__}: {str(error)[:1000]}{place}"


def is_installed(file: Path) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(file.parts)


def is_users_code(file: Path, module: str) -> bool:
    is_library = is_installed(file) or file.is_relative_to(_STANDARD_LIBRARY) or file.name.startswith("<")
    return not is_library and module.partition(".")[0] not in _OUR_PACKAGES


def _split_target(text: str, base: Path) -> tuple[str, str | None]:
    place, _, target = text.rpartition(":")
    if place and target.isidentifier() and not (base / Path(text).expanduser()).exists():
        return place, target
    return text, None


class _UncachedLoader(SourceFileLoader):
    """Cached bytecode can miss an edit made within a second, and the fingerprint reads the source."""

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)


def _import_file(path: Path) -> ModuleType:
    # Under its own name, a neighbour that imports it gets this copy and registers nothing twice.
    name = path.stem.replace(".", "_")
    while _is_taken(name, path):
        name += "_"
    if name not in sys.modules:
        spec = spec_from_file_location(name, path, loader=_UncachedLoader(name, str(path)))
        assert spec is not None and spec.loader is not None
        sys.modules[name] = module = module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _is_taken(name: str, path: Path) -> bool:
    """Whether a module's name belongs to some other file."""
    if name in sys.modules:
        return getattr(sys.modules[name], "__file__", None) != str(path)
    spec = find_spec(name)
    return spec is not None and spec.origin != str(path)
