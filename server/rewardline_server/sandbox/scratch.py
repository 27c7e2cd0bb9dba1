"""Scratch folders, which a hostile program may have made huge, deep or unreadable."""

import os
import subprocess

MAX_BYTES = 64 << 20
MAX_ENTRIES = 1000


def is_overfull(folder: str) -> bool:
    size = entries = 0
    folders = [folder]
    while folders and size <= MAX_BYTES and entries <= MAX_ENTRIES:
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
    return size > MAX_BYTES or entries > MAX_ENTRIES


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
