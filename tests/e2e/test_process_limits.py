"""The programs under a control group's quota and under resource limits."""

import json
import subprocess

import pytest
from harness import DATA

# The process sees a control group of its own whose quota is one and a half CPUs.
UNDER_QUOTA = [
    *("unshare", "-rm", "sh", "-c"),
    'mount -t tmpfs groups /sys/fs/cgroup && echo "150000 100000" >/sys/fs/cgroup/cpu.max '
    "&& echo 0::/ >/sys/fs/cgroup/own && mount --bind /sys/fs/cgroup/own /proc/$$/cgroup "
    '&& exec "$@"',
    "sh",
]


@pytest.mark.full
def test_every_program_takes_its_threads_from_the_quota(unstarted, tiny_package):
    """It needs user namespaces."""
    programs = unstarted.bin_dir
    assert unstarted.launch([*UNDER_QUOTA, *unstarted.command()]).status()["threads"] == 1
    bench = [programs / "hearth-bench", tiny_package, "--json", "--prompt-tokens=8", "--runs=1"]
    assert json.loads(subprocess.check_output([*UNDER_QUOTA, *bench]))["threads"] == 1
