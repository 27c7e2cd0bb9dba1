"""What a confined process may read, and which system calls it may make.

Landlock guards the contents of files. seccomp carries the rest: the network, signals, processes, and the changes
to files that Landlock's first ABI does not see.
"""

import errno
import fcntl
import os
import resource
import socket
import sys
import sysconfig
import termios
from collections.abc import Iterable, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from rewardline_server.sandbox.toolchains import Toolchain, shared_objects

_ALLOWED = """
read write readv writev pread64 pwrite64 lseek close close_range dup dup2 dup3 pipe pipe2 sendfile fsync fdatasync
stat lstat fstat newfstatat statx access faccessat faccessat2 readlink readlinkat getdents getdents64 getcwd
chdir fchdir mkdir mkdirat rmdir unlink unlinkat rename renameat renameat2 ftruncate umask
brk mmap munmap mremap mprotect madvise msync mbind
futex set_robust_list rseq set_tid_address sched_yield sched_getaffinity getcpu exit exit_group restart_syscall
rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigsuspend rt_sigtimedwait sigaltstack alarm pause
getitimer setitimer nanosleep clock_nanosleep clock_gettime clock_getres gettimeofday time times
getpid gettid getppid getuid geteuid getgid getegid getrusage getrlimit getrandom uname sysinfo
poll ppoll select pselect6 epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait eventfd2
sendto recvfrom recvmsg getsockname getpeername getsockopt shutdown
""".split()
_IGNORED = ("fchmod", "fchown", "flock")
"""These succeed and do nothing. Libraries make them in passing, when they copy a file or open a database."""
_SYSTEM_FILES = ("/etc/ld.so.cache", "/etc/mime.types", "/dev/urandom", "/dev/zero", "/usr/share/zoneinfo")
_AS_A_TREE = 2
_CLONE_THREAD = 0x10000
_NOT_STANDARD = ("site-packages", "dist-packages", "test")


def seccomp_program(may_execute: bool) -> bytes:
    """A BPF program under which any call that is not listed fails."""
    # This loads libseccomp, which may be absent.
    from pyseccomp import ALLOW, EQ, ERRNO, MASKED_EQ, Arg, Attr, SyscallFilter

    rules = SyscallFilter(ERRNO(errno.EPERM))
    # The kernel runs a new filter on every system call's number, in each child. A tree makes that quick.
    rules.set_attr(Attr.CTL_OPTIMIZE, _AS_A_TREE)
    for name in _ALLOWED + (["execve", "arch_prctl"] if may_execute else []):
        rules.add_rule(ALLOW, name)
    for name in _IGNORED:
        rules.add_rule(ERRNO(0), name)
    rules.add_rule(ERRNO(0), "utimensat", Arg(1, EQ, 0))  # futimens
    for name in ("listxattr", "llistxattr", "flistxattr", "copy_file_range"):
        rules.add_rule(ERRNO(errno.ENOTSUP), name)
    # Threads, but no processes. A filter cannot read clone3's flags; on ENOSYS the C library uses clone.
    rules.add_rule(ALLOW, "clone", Arg(0, MASKED_EQ, _CLONE_THREAD, _CLONE_THREAD))
    rules.add_rule(ERRNO(errno.ENOSYS), "clone3")
    # Linux truncates even a file opened for reading, which Landlock's first ABI would allow.
    for name, flags in (("open", 1), ("openat", 2)):
        rules.add_rule(ALLOW, name, Arg(flags, MASKED_EQ, os.O_ACCMODE | os.O_TRUNC, os.O_RDONLY))
        for mode in (os.O_WRONLY, os.O_RDWR):
            rules.add_rule(ALLOW, name, Arg(flags, MASKED_EQ, os.O_ACCMODE, mode))
    # A real lock could make the service wait. Other commands have signals sent to another process.
    for command in (fcntl.F_SETLK, fcntl.F_SETLKW):
        rules.add_rule(ERRNO(0), "fcntl", Arg(1, EQ, command))
    for command in (
        fcntl.F_DUPFD,
        fcntl.F_DUPFD_CLOEXEC,
        fcntl.F_GETFD,
        fcntl.F_SETFD,
        fcntl.F_GETFL,
        fcntl.F_SETFL,
        fcntl.F_GETLK,
    ):
        rules.add_rule(ALLOW, "fcntl", Arg(1, EQ, command))
    for request in (termios.FIONBIO, termios.FIONREAD, termios.FIOCLEX, termios.FIONCLEX):
        rules.add_rule(ALLOW, "ioctl", Arg(1, EQ, request))
    # asyncio needs a connected pair. A datagram pair could be aimed at other sockets.
    rules.add_rule(
        ALLOW, "socketpair", Arg(0, EQ, socket.AF_UNIX), Arg(1, MASKED_EQ, 0xF, socket.SOCK_STREAM)
    )
    # Programs often raise their stack limit. Lowering the CPU limit would pass for a failure of the sandbox.
    rules.add_rule(ALLOW, "prlimit64", Arg(0, EQ, 0), Arg(2, EQ, 0))
    rules.add_rule(ALLOW, "prlimit64", Arg(0, EQ, 0), Arg(1, EQ, resource.RLIMIT_STACK))
    with os.fdopen(os.memfd_create("bpf"), "w+b") as file:
        rules.export_bpf(file)
        file.seek(0)
        return file.read()


def python_jails(packages: Sequence[str]) -> dict[str, dict[str, Any]]:
    """Each role may read the standard library and `packages`. Other packages may hold a data set's answers."""
    base = {"base": sys.base_prefix, "platbase": sys.base_exec_prefix}
    standard = {Path(sysconfig.get_path(name, vars=base)) for name in ("stdlib", "platstdlib")}
    paths = [entry for folder in standard for entry in folder.iterdir() if entry.name not in _NOT_STANDARD]
    paths += Path(sys.base_prefix, "lib").glob("*.so*")
    for location in package_locations(packages):
        paths += (location, location.with_name(f"{location.name}.libs"))
    return dict.fromkeys(("candidate", "tests"), _jail(paths, executable=[]))


def toolchain_jails(toolchain: Toolchain, build_folder: str) -> dict[str, dict[str, Any]]:
    """The compiler may run its own steps. The program may run what they built, or its interpreter."""
    steps, interpreter = [step[0] for step in toolchain.compile], list(toolchain.run[:1])
    linked = [path for executable in steps + interpreter for path in shared_objects(executable)]
    return {
        "candidate": _jail(toolchain.libraries, [*interpreter, build_folder, *linked]),
        "compiler": _jail(toolchain.libraries + toolchain.headers, steps + linked),
    }


def _jail(readable: Iterable[str | Path], executable: list[str]) -> dict[str, Any]:
    """The arguments of `confinement.Jail`, with the system's libraries added."""
    paths = {Path(path) for path in _SYSTEM_FILES}
    for folder in map(Path, ("/usr/local/lib", "/usr/lib", "/usr/lib64", "/lib", "/lib64")):
        paths.update(folder.glob("*.so*"), folder.glob("*-linux-gnu"))
    paths.update(map(Path, readable))
    # Each rule slows every run, so none is made for a file whose folder has one.
    needed = [
        str(path) for path in paths if (path.parent not in paths or path.is_symlink()) and path.exists()
    ]
    return {"readable": needed, "executable": executable, "program": seccomp_program(bool(executable)).hex()}


def package_locations(packages: Sequence[str]) -> list[Path]:
    specs = filter(None, map(find_spec, packages))
    return [Path(path) for spec in specs for path in spec.submodule_search_locations or [spec.origin or ""]]
