"""What is installed works outside the checkout."""

import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import DATA, PATIENCE_SECONDS, private_daemon
from lavapipe import environment
from served_models import CLIP, assert_heard
from speech.clips import sox

# A sanitized library cannot be linked into a plain program.
pytestmark = pytest.mark.unsanitized

DROP_IN = "lib/systemd/system/hearthd.service.d/vulkan.conf"
GPU_GROUPS = "lib/sysusers.d/hearth-vulkan.conf"


def output(*command, **options):
    return subprocess.check_output(command, text=True, timeout=PATIENCE_SECONDS, **options)


@pytest.fixture(scope="module")
def prefix(build_dir, tmp_path_factory):
    folder = tmp_path_factory.mktemp("install") / "my prefix"
    output("cmake", "--install", build_dir, "--prefix", folder)
    return folder


@pytest.fixture(scope="module")
def installed(prefix):
    """The installed daemon, with a model from the installed converter."""
    with private_daemon(prefix) as daemon:
        package = daemon.folder / "tiny.hearth"
        output(prefix / "bin/hearth-convert", DATA / "qwen3-genai-fp32", "-o", package)
        daemon.start().run("add", "tiny", package)
        daemon.env["HEARTH_SOCKET"] = str(daemon.socket)
        yield daemon


def test_it_checks_itself_and_needs_nothing_of_the_build(installed, prefix, build_dir):
    assert installed.json("smoke")["ok"] is True
    for program in (prefix / "bin").iterdir():
        assert str(build_dir) not in output("ldd", program)
    unit = prefix / "lib/systemd/system/hearthd.service"
    assert f'ExecStart="{prefix}/bin/hearthd"' in unit.read_text()
    sandboxes = set()
    for name in ("hearth-gateway", "hearth-wyoming"):
        text = unit.with_name(f"{name}.service").read_text()
        assert f'ExecStart="{prefix}/bin/{name}"' in text
        sandboxes.add(text[text.index("LimitCORE") :])
    assert len(sandboxes) == 1


def test_only_compressed_audio_needs_the_codecs(prefix, whisper, tmp_path):
    for program in (prefix / "bin").iterdir():
        assert "libav" not in output("ldd", program).replace("libavahi", "")
    copy = shutil.copytree(prefix, tmp_path / "prefix", symlinks=True)
    flac = sox(CLIP, "-t", "flac", "-")
    with private_daemon(copy) as daemon:
        daemon.start().run("add", "w", whisper("tiny"))
        assert_heard(daemon.run("transcribe", "w", stdin=flac)[0])
        next(copy.glob("**/libhearth_codecs.so")).unlink()
        assert "install the package hearth-codecs" in daemon.refusal("transcribe", "w", stdin=flac)
        assert_heard(daemon.run("transcribe", "w", CLIP)[0])


def test_only_a_gpu_needs_the_vulkan_module(prefix, build_dir, convert, tmp_path):
    for program in (prefix / "bin").iterdir():
        assert "vulkan" not in output("ldd", program)
    copy = shutil.copytree(prefix, tmp_path / "prefix", symlinks=True)
    command = [copy / "bin/hearth", "bench", convert(DATA / "qwen3-genai-fp32"), "--json"]
    command += ["--prompt-tokens=0", "--new-tokens=1", "--runs=1"]
    env = os.environ | environment(build_dir) | {"XDG_CACHE_HOME": str(tmp_path)}
    assert json.loads(output(*command, "--device=vulkan", env=env))["device"].startswith("llvmpipe")
    next(copy.glob("**/libhearth_vulkan.so")).unlink()
    done = subprocess.run([*command, "--device=vulkan"], env=env, capture_output=True, text=True)
    assert done.returncode == 1 and "hearth-vulkan is not installed" in done.stderr
    assert "gpu_step" not in json.loads(output(*command, "--device=auto", env=env))


def test_only_naming_the_vulkan_component_widens_the_sandbox(prefix, build_dir, tmp_path):
    output("cmake", "--install", build_dir, "--prefix", tmp_path, "--component", "vulkan")
    for file in (DROP_IN, GPU_GROUPS):
        assert (tmp_path / file).exists() and not (prefix / file).exists()


def test_the_tests_are_not_configured_without_the_vulkan_module(tmp_path):
    command = ["cmake", "-S", Path(__file__).parents[2], "-B", tmp_path, "-GNinja"]
    done = subprocess.run([*command, "-DHEARTH_BUILD_VULKAN=OFF"], capture_output=True, text=True)
    assert done.returncode == 1 and "The tests need HEARTH_BUILD_VULKAN" in done.stderr


def test_an_outside_cmake_project_builds_the_examples(installed, prefix, tmp_path):
    examples = prefix / "share/doc/libhearth-dev/examples"
    output("cmake", "-S", examples, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}", "-GNinja")
    output("cmake", "--build", tmp_path)
    expected = installed.json("chat", "tiny", stdin="Why?")["turns"][0]["text"]
    for name in ("ask", "event_loop"):
        printed = subprocess.check_output([tmp_path / name, "tiny", "Why?"], env=installed.env)
        assert printed.decode() == expected != ""
    chosen = output(tmp_path / "classify", "tiny", "Why?", "yes", "no", env=installed.env)
    assert chosen in ("yes\n", "no\n")


def test_pkg_config(installed, prefix, tmp_path):
    [file] = prefix.glob("**/hearth.pc")
    env = os.environ | {"PKG_CONFIG_PATH": str(file.parent)}
    flags = shlex.split(output("pkg-config", "--cflags", "--libs", "hearth", env=env))
    source = prefix / "share/doc/libhearth-dev/examples/ask.c"
    output("cc", source, *flags, f"-Wl,-rpath,{file.parents[1]}", "-o", tmp_path / "ask")
    done = subprocess.run([tmp_path / "ask", "x", "?"], env=installed.env, capture_output=True)
    assert done.returncode == 1 and b"unknown model" in done.stderr


def test_each_command_has_an_example_and_a_man_page(prefix):
    listing = output(prefix / "bin/hearth", "--help").split("Subcommands:")[1]
    commands = [["hearth", name] for name in re.findall(r"^  ([a-z]+) ", listing, re.MULTILINE)]
    assert ["hearth", "gateway"] in commands
    for program, *words in [*commands, ["hearth"], ["hearthd"], ["hearth-convert"]]:
        assert "Example" in output(prefix / "bin" / program, *words, "--help"), words
        page = prefix / "share/man/man1" / ("-".join([program, *words]) + ".1")
        assert r"\-\-help" in page.read_text()


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("hearth ch", ["chat"]),
        ("hearth chat t", ["tiny"]),
        ("hearth chat tiny --sys", ["--system"]),
        ("hearth conversation re", ["rewind"]),
        ("hearth transcribe --lang", ["--language"]),
        ("hearth speak t", ["tiny"]),
        ("hearth rerank tiny --qu", ["--query"]),
        ("hearth wyoming --al", ["--allow"]),
        ("hearth-convert --qu", ["--quant"]),
    ],
)
def test_completion(installed, prefix, line, expected):
    script = 'source "$0"; COMP_WORDS=("$@") COMP_CWORD=$(($# - 1));'
    script += ' _hearth "$1"; echo "${COMPREPLY[@]}"'
    file = prefix / "share/bash-completion/completions/hearth"
    env = installed.env | {"PATH": f"{prefix}/bin:{os.environ['PATH']}"}
    assert output("bash", "-c", script, file, *line.split(), env=env).split() == expected


@pytest.mark.full
def test_the_debs_keep_the_runtime_apart(build_dir, tmp_path):
    output("cpack", "--config", build_dir / "CPackConfig.cmake", "-B", tmp_path)
    debs = {path.name.split("_")[0]: path for path in tmp_path.glob("*.deb")}
    listings = {name: output("dpkg-deb", "--contents", path) for name, path in debs.items()}
    for file, owner in [
        ("./usr/bin/hearthd", "hearth"),
        ("./etc/hearth/hearthd.toml", "hearth"),
        ("./usr/lib/systemd/system/hearthd.socket", "hearth"),
        ("./usr/bin/hearth-pull", "hearth-convert"),
        ("/libhearth_codecs.so", "hearth-codecs"),
        ("/libhearth_vulkan.so", "hearth-vulkan"),
        (f"./usr/{DROP_IN}", "hearth-vulkan"),
        (f"./usr/{GPU_GROUPS}", "hearth-vulkan"),
        ("./usr/include/hearth.h", "libhearth-dev"),
    ]:
        assert [name for name, listing in listings.items() if f"{file}\n" in listing] == [owner]
    assert not re.search(
        "libcurl|libav|espeak|vulkan", output("dpkg-deb", "-f", debs["hearth"], "Depends")
    )
    assert "libavformat" in output("dpkg-deb", "-f", debs["hearth-codecs"], "Depends")
    assert "vulkan" not in output("dpkg-deb", "-f", debs["hearth"], "Recommends")
    version = output("dpkg-deb", "-f", debs["hearth"], "Version").strip()
    depends = output("dpkg-deb", "-f", debs["hearth-vulkan"], "Depends")
    assert f"hearth (= {version})" in depends and "libvulkan1" in depends
    for script in ("postinst", "postrm"):
        text = output("dpkg-deb", "--info", debs["hearth-vulkan"], script)
        assert "systemctl daemon-reload\nsystemctl try-restart hearthd.service" in text
