"""Runs programs on Mesa's software Vulkan device, under the validation layers and the test layer.

tests/engine/gpu/test_layer.cpp says what the words and the faults are.
"""

from contextlib import contextmanager
from pathlib import Path

from harness import private_daemon, wait_until

# Shared by all tests, since compiling a pipeline takes about a second.
SHADER_CACHE = Path.home() / ".cache/hearth/lavapipe"


def environment(build_dir, words="floor"):
    (driver,) = Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json")
    SHADER_CACHE.mkdir(parents=True, exist_ok=True)
    return {
        "VK_DRIVER_FILES": str(driver),
        # Layers stack in this order, so validation sees what the test layer says.
        "VK_LAYER_PATH": f"/usr/share/vulkan/explicit_layer.d:{build_dir / 'tests/layers'}",
        "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation:VK_LAYER_HEARTH_test",
        "MESA_SHADER_CACHE_DIR": str(SHADER_CACHE),
        "HEARTH_TEST_GPU": words,
        # The driver and the validation layers leak, and are not built for the sanitizers.
        "LSAN_OPTIONS": "detect_leaks=0",
        "TSAN_OPTIONS": "halt_on_error=1 ignore_noninstrumented_modules=1",
    }


@contextmanager
def gpu_daemon(build_dir, words="floor", device="vulkan"):
    """Not yet started. The validation layers, which print on standard output, must stay silent."""
    with private_daemon(build_dir) as daemon, (daemon.folder / "printed").open("a+") as printed:
        daemon.flags, daemon.stdout = ["--device", device], printed
        (daemon.folder / "faults").mkdir()
        daemon.env |= environment(build_dir, words)
        daemon.env["HEARTH_TEST_GPU_FAULTS"] = str(daemon.folder / "faults")
        yield daemon
        daemon.stop()
        printed.seek(0)
        assert printed.read() == ""


def inject(daemon, fault, text=""):
    (daemon.folder / "fault").write_text(str(text))
    (daemon.folder / "fault").rename(daemon.folder / "faults" / fault)


def mend(daemon, fault):
    (daemon.folder / "faults" / fault).unlink(missing_ok=True)


@contextmanager
def holding(daemon):
    """Gives a function that waits until a submission is held. The GPU goes on after the block."""
    mend(daemon, "held")
    inject(daemon, "hold")
    try:
        yield lambda: wait_until((daemon.folder / "faults/held").exists)
    finally:
        mend(daemon, "hold")


def placed(daemon, model):
    (described,) = (each for each in daemon.status()["devices"] if each["model"] == model)
    return described


def is_on_gpu(daemon, model):
    return placed(daemon, model)["device"].startswith("llvmpipe")
