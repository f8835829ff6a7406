"""A file system in an image, for root."""

import subprocess
from contextlib import contextmanager


def make_image(image, size):
    mkfs = ["mkfs.ext4", "-q", "-b4096", "-Elazy_itable_init=0,lazy_journal_init=0", image, size]
    subprocess.run(mkfs, check=True)


@contextmanager
def mounted(image, folder, *options):
    subprocess.run(["mount", "-o", ",".join(["loop", *options]), image, folder], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@contextmanager
def frozen(folder):
    """Every write to the file system waits meanwhile."""
    subprocess.run(["fsfreeze", "--freeze", folder], check=True)
    try:
        yield
    finally:
        subprocess.run(["fsfreeze", "--unfreeze", folder], check=True)
