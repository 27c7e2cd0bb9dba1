"""Scratch folders, which a hostile program may have made huge, deep or unreadable."""

import os
import re
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from rewardline_server.sandbox.inside.confinement import FILE_BYTES

FULL_FILES = 4
"""A folder may hold this many files of the largest size."""
MAX_BYTES = FULL_FILES * FILE_BYTES
MAX_ENTRIES = 1000


def is_overfull(folder: str, unlinked_bytes: int, max_bytes: int) -> bool:
    size, entries = unlinked_bytes, 0
    folders = [folder]
    while folders and size <= max_bytes and entries <= MAX_ENTRIES:
        try:
            with os.scandir(folders.pop()) as listing:
                for entry, _ in zip(listing, range(MAX_ENTRIES + 1), strict=False):
                    entries += 1
                    size += entry.stat(follow_symlinks=False).st_size
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(entry.path)
        except (FileNotFoundError, NotADirectoryError):  # the program is still at work
            continue
        except OSError:  # what cannot be measured could hold anything
            return True
    return size > max_bytes or entries > MAX_ENTRIES


def unlinked_bytes(folder: str, threads: Iterable[Path]) -> int:
    """The size of files that have no name, but which `threads` (folders in /proc) keep open or mapped."""
    device = os.stat(folder).st_dev
    sizes: dict[int, int] = {}
    maps = b""
    for thread in threads:  # each may have descriptors of its own
        with suppress(OSError):  # it has just ended
            maps = maps or (thread / "maps").read_bytes()
            for descriptor in (thread / "fd").iterdir():
                with suppress(OSError):
                    if (file := descriptor.stat()).st_nlink == 0 and file.st_dev == device:
                        sizes[file.st_ino] = file.st_size
    for inode in re.findall(rb" (\d+) +%b/.* \(deleted\)\n" % re.escape(os.fsencode(folder)), maps):
        sizes.setdefault(int(inode), FILE_BYTES)  # a mapping does not show the file's size
    return sum(sizes.values())


def has_room(folder: str, size: int) -> bool:
    disk = os.statvfs(folder)
    return disk.f_bavail * disk.f_frsize >= size and (disk.f_favail > 0 or disk.f_files == 0)


def empty(folder: str) -> None:
    if names := os.listdir(folder):
        try:
            for name in names:
                os.unlink(os.path.join(folder, name))
        except OSError:
            _force(folder, "-mindepth", "1")


def remove(folder: str) -> None:
    if os.path.exists(folder):
        _force(folder)


def _force(folder: str, *options: str) -> None:
    # Unlike `shutil.rmtree`, these cope with any depth and with folders made without permissions.
    subprocess.run(["chmod", "-R", "u+rwX", folder], env={"PATH": os.defpath}, check=False)
    subprocess.run(["find", folder, *options, "-delete"], env={"PATH": os.defpath}, check=True)
