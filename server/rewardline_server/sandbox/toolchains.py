"""The host's compilers and interpreters: their commands, and the files that those need."""

import fcntl
import hashlib
import os
import re
import resource
import shlex
import shutil
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from rewardline_server.sandbox.errors import SandboxError
from rewardline_server.sandbox.inside.confinement import STACK_BYTES

Command = tuple[str, ...]

CPP_FLAGS = ("-std=c++17", "-O2", "-w", "-pthread", "-DONLINE_JUDGE")
COMMON_HEADERS = "".join(
    f"#include <{name}>\n"
    for name in "ciso646 algorithm cassert climits cmath cstdio cstdlib cstring iomanip iostream map numeric queue "
    "set sstream stack string unistd.h unordered_map unordered_set vector".split()
)
"""Even precompiled, the whole library takes several times as long as these do."""
_NODE_THREADS = 3

# g++ takes a precompiled header only for a file's first include. `ciso646` is empty, so programs do not use it.
_PRECOMPILED = {"bits/stdc++.h": "#include <bits/stdc++.h>\n", "ciso646": COMMON_HEADERS}


@dataclass(frozen=True)
class Toolchain:
    run: Command = ()
    """Precedes the program's path. `{memory_mb}` stands for the memory limit."""
    compile: tuple[Command, ...] = ()
    """Steps that turn the source into a file named `program`. None may start a process."""
    libraries: tuple[str, ...] = ()
    """Paths that the program and the compiler may read."""
    headers: tuple[str, ...] = ()
    """Paths that only the compiler may read."""
    reserved_mb: int = 0
    """Address space that the runtime reserves without using it, added to the memory limit."""


@cache
def version(command: str) -> str | None:
    """The first line of `command --version`, or `None` if it is not installed."""
    try:
        return _output(command, "--version").partition("\n")[0]
    except SandboxError:
        return None


@cache
def find_node() -> Toolchain:
    _require("node", "nodejs")
    flags = ("--stack-size=100000", "--v8-pool-size=1", "--random-seed=1", "--no-warnings")
    # Version managers put a shim on the PATH, and what node reserves differs from version to version.
    report = "[process.execPath, fs.readFileSync('/proc/self/statm', 'utf8')].join('\\n')"
    node, pages = _output("node", *flags, "--print", report).strip().split("\n")[-2:]
    return Toolchain(
        run=(node, *flags, "--max-old-space-size={memory_mb}", f"--openssl-config={os.devnull}"),
        libraries=("/usr/share/nodejs",),  # Debian keeps parts of node here
        reserved_mb=(int(pages.split()[0]) * resource.getpagesize() + _NODE_THREADS * STACK_BYTES) >> 20,
    )


@cache
def find_gcc() -> Toolchain:
    """The steps that g++ would start are run one by one, so the compiler needs no right to start processes."""
    _require("g++", "g++")
    precompiled = _precompile_headers()
    compiler = _step(*CPP_FLAGS, *(f"-I{folder}" for folder in precompiled), "-S", "program.cpp")
    assembler = _step("-c", "program.s")
    _, *linking = _step("-fno-use-linker-plugin", "-pthread", "program.o", "-o", "program")
    linker = _locate(_output("g++", "-print-prog-name=ld").strip())

    search_list = _output("g++", "-E", "-v", "-x", "c++", os.devnull).partition("<...> search starts here:")[
        2
    ]
    headers = [line.strip() for line in search_list.partition("End of search list")[0].strip().split("\n")]
    # Only the libraries: a folder such as /usr/lib also holds Python's packages.
    folders = {Path(argument[2:]).resolve() for argument in linking if argument.startswith("-L")}
    libraries = [path for folder in folders for kind in ("*.[ao]", "*.so*") for path in folder.glob(kind)]
    return Toolchain(
        compile=(compiler, assembler, (linker, "--strip-all", *linking)),
        libraries=tuple(sorted(map(str, libraries))),
        headers=(*precompiled, *headers),
    )


def shared_objects(executable: str) -> list[str]:
    """The libraries that it is linked to, and their loader."""
    listing = subprocess.run(
        [shutil.which("ldd", path=os.defpath) or "ldd", executable],
        capture_output=True,
        text=True,
        check=False,
    ).stdout
    return re.findall(r"(?m)(?:^\s*|=> )(/.*) \(0x", listing)


def _step(*arguments: str) -> Command:
    """The one command that g++ would start for these arguments."""
    line = next(line for line in _output("g++", "-###", *arguments).split("\n")[::-1] if line.startswith(" "))
    program, *rest = shlex.split(line)
    return (_locate(program), *rest)


def _precompile_headers() -> list[str]:
    """A folder of precompiled headers, which all workers share; none if the cache cannot be written."""
    identity = repr((shutil.which("g++"), version("g++"), CPP_FLAGS, _PRECOMPILED))
    cache_home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    folder = Path(
        cache_home, "rewardline", f"cpp-{hashlib.sha256(identity.encode()).hexdigest()[:16]}"
    ).absolute()
    source, unfinished = folder / "source.h", folder / "unfinished"
    with suppress(OSError, SandboxError):  # programs then compile more slowly, to the same result
        (folder / "bits").mkdir(parents=True, exist_ok=True)
        with open(folder / "lock", "a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            for name, text in _PRECOMPILED.items():
                if not (header := folder / f"{name}.gch").exists():
                    source.write_text(text)
                    _output("g++", *CPP_FLAGS, "-x", "c++-header", str(source), "-o", str(unfinished))
                    unfinished.rename(header)
    return [str(folder)] if os.access(folder, os.R_OK) else []


def _require(command: str, package: str) -> None:
    if not version(command):
        raise SandboxError(
            f"{command} is not on the service's PATH; install it (`apt install {package}`) and restart the service"
        )


def _locate(program: str) -> str:
    return shutil.which(program) or program


def _output(*command: str) -> str:
    try:
        return subprocess.check_output(
            command,
            stdin=subprocess.DEVNULL,
            stderr=subprocess.STDOUT,
            env=os.environ | {"LC_ALL": "C", "MALLOC_ARENA_MAX": "1"},
            text=True,
        )
    except (OSError, subprocess.CalledProcessError) as error:
        raise SandboxError(f"{command[0]} cannot be used: {error}") from None
