"""A loss of power, which unlike a kill also takes what the kernel had not yet written.

The state is on a file system in an image. A copy of the image has only what that file system has
sent to its device, and is mounted as a disk would be after the cut. It needs root and loop devices.
"""

import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random

import pytest
from disk_image import make_image, mounted
from harness import PATIENCE_SECONDS, wait_until
from test_kills import CONFIG, TURNS, check_after_restart, make_actors

pytestmark = [
    pytest.mark.full,
    pytest.mark.skipif(os.geteuid() != 0, reason="only root can mount an image"),
]

CUTS = 12

# Within the test, the journal commits only when a sync asks for it. Nor does ext4 write a file
# early because it was renamed, which would hide a missing sync.
LAZY = ("commit=3600", "noauto_da_alloc")


def copy_at_rest(image, copy, folder):
    """Copies again if the device was written meanwhile, as a real cut takes no time."""
    device = folder.stat().st_dev
    counters = Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}/stat")

    def copied():
        before = counters.read_text().split()
        subprocess.run(["cp", "--sparse=always", image, copy], check=True)
        writes, in_flight = slice(4, 7), 8
        return before[in_flight] == "0" and counters.read_text().split()[writes] == before[writes]

    wait_until(copied)


def test_nothing_acknowledged_is_lost(unstarted, library, wide_package, tiny_cases, tmp_path):
    daemon, disk = unstarted, unstarted.folder / "disk"
    image, copy = tmp_path / "image", tmp_path / "copy"
    disk.mkdir()
    daemon.state = disk / "state"
    # Past 64 MiB of free space, so that KV is saved too.
    make_image(image, "128M")
    client = library.Client(daemon.socket, PATIENCE_SECONDS)
    actors, moments = None, Random(3)
    for cut in range(CUTS + 1):
        with mounted(image, disk, *LAZY):
            daemon.start(config=CONFIG)
            if actors is None:
                daemon.run("add", "wide", wide_package)
                actors = make_actors(client, tiny_cases)
            assert not (disk / "unsynced").exists() or (disk / "unsynced").read_text() != "text"
            check_after_restart(daemon, actors)
            assert daemon.json("smoke")["ok"]
            if cut == CUTS:
                daemon.stop()
                break
            goal = min(actor.acknowledged for actor in actors) + 1
            with ThreadPoolExecutor(len(actors)) as pool:
                acting = [pool.submit(actor.act_until_killed) for actor in actors]
                try:
                    wait_until(lambda: all(a.acknowledged >= goal for a in actors))  # noqa: B023
                    time.sleep(moments.uniform(0, 0.1))
                    # It shows that the cut does lose what was not synced.
                    (disk / "unsynced").write_text("text")
                finally:
                    # The kill syncs nothing, and keeps the image still for the copy.
                    daemon.kill()
            for each in acting:
                assert getattr(each.exception(), "code", None) == "unavailable", each.result()
            copy_at_rest(image, copy, disk)
        copy.replace(image)
    assert min(actor.acknowledged for actor in actors) > TURNS
