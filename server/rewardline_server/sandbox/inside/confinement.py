"""Applies the policy. The costly parts are prepared once, in the fork server."""

import ctypes
import os
import resource
import signal
import struct

_PR_SET_PDEATHSIG, _PR_SET_SECCOMP, _SECCOMP_MODE_FILTER = 1, 22, 2
_CAPABILITY_VERSION_3 = 0x20080522
_LANDLOCK_CREATE_RULESET, _LANDLOCK_GET_VERSION = 444, 1
FILE_BYTES = 16 << 20
OPEN_FILES = 64
STACK_BYTES = 120 << 20
"""Allows deep recursion. Linux leaves at least 128 MB free below a process's stack."""

_libc = ctypes.CDLL(None, use_errno=True)
_prctl, _capset = _libc.prctl, _libc.capset


def _check(result: int, what: str) -> None:
    if result:
        raise OSError(ctypes.get_errno(), f"{what} failed: {os.strerror(ctypes.get_errno())}")


def can_move_files() -> bool:
    """Whether Landlock lets a file be renamed into another folder, as it does from Linux 5.19."""
    return bool(_libc.syscall(_LANDLOCK_CREATE_RULESET, None, 0, _LANDLOCK_GET_VERSION) >= 2)


class Jail:
    """Landlock and seccomp, for a process that may write only in `scratch`."""

    def __init__(
        self, scratch: str, listable: list[str], readable: list[str], executable: list[str], program: str
    ) -> None:
        from landlock import FSAccess as Access
        from landlock import Ruleset

        move = Access.REFER if can_move_files() else Access(0)
        self._files = Ruleset(Access((Access.MAKE_SYM << 1) - 1) | move)  # every right of the first ABI
        for paths, rights in ((readable, Access.READ_FILE), (executable, Access.READ_FILE | Access.EXECUTE)):
            for path in paths:
                self._files.allow(path, rules=rights | Access.READ_DIR if os.path.isdir(path) else rights)
        # Imports look names up in these folders.
        self._files.allow(*filter(os.path.isdir, listable), rules=Access.READ_DIR)
        self._files.allow(os.devnull, rules=Access.READ_FILE | Access.WRITE_FILE)
        use = Access.READ_FILE | Access.WRITE_FILE | Access.READ_DIR
        arrange = Access.MAKE_REG | Access.MAKE_DIR | Access.REMOVE_FILE | Access.REMOVE_DIR | move
        self._files.allow(scratch, rules=use | arrange)
        code = bytes.fromhex(program)
        self._program = ctypes.create_string_buffer(code, len(code))
        self._header = struct.pack("HP", len(code) // 8, ctypes.addressof(self._program))

    def enter(self) -> None:
        _check(_capset(struct.pack("Ii", _CAPABILITY_VERSION_3, 0), bytes(24)), "dropping capabilities")
        self._files.apply()
        _check(_prctl(_PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, self._header, 0, 0), "seccomp")


def raise_inherited_limits() -> None:
    """A program gets a deep stack, and is not held to the worker's own limit on memory."""
    stack, data = (resource.getrlimit(kind)[1] for kind in (resource.RLIMIT_STACK, resource.RLIMIT_DATA))
    resource.setrlimit(resource.RLIMIT_STACK, (STACK_BYTES if stack < 0 else min(STACK_BYTES, stack), stack))
    resource.setrlimit(resource.RLIMIT_DATA, (data, data))


def limit(memory_bytes: int, cpu_seconds: int, file_bytes: int) -> None:
    """Limits that need no isolation. The supervisor's own time limit is finer; this one outlasts it."""
    _check(_prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0), "prctl")
    for kind, value in (
        (resource.RLIMIT_AS, memory_bytes),
        (resource.RLIMIT_CPU, cpu_seconds),
        (resource.RLIMIT_FSIZE, file_bytes),
        (resource.RLIMIT_NOFILE, OPEN_FILES),
        (resource.RLIMIT_CORE, 0),
    ):
        ceiling = resource.getrlimit(kind)[1]
        resource.setrlimit(kind, (value if ceiling < 0 else min(value, ceiling),) * 2)
