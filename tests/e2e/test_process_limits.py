"""The programs under a control group's quota and under resource limits."""

import json
import signal
import subprocess

import pytest
from harness import ids, wait_until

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


@pytest.mark.unsanitized
@pytest.mark.parametrize(("limit", "mebibytes"), [("data", 128), ("as", 192)])
def test_idle_kv_is_evicted_within_a_resource_limit(unstarted, wide_package, limit, mebibytes):
    limits = ["prlimit", f"--{limit}={mebibytes << 20}", f"--stack={8 << 20}"]
    daemon = unstarted.launch([*limits, *unstarted.command("--threads=2")])
    daemon.run("add", "wide", wide_package)
    # Together they have 140 MiB of KV.
    for seed in range(40):
        daemon.generate("wide", ids(seed, 200), 2)
    assert 10 << 20 < daemon.status()["memory_budget_bytes"] < (mebibytes - 88) << 20
    daemon.process.send_signal(signal.SIGHUP)
    wait_until(lambda: "configuration" in daemon.log())
    assert "reloaded" in daemon.log() and "restart" not in daemon.log()
