"""Compiles the protocol to descriptors, which unlike generated code suit any protobuf version."""

from pathlib import Path

from grpc_tools import protoc
from setuptools import setup
from setuptools.command.build_py import build_py

IPC = Path(__file__).resolve().parents[1]


class BuildWithProtocol(build_py):  # type: ignore[misc]
    def run(self) -> None:
        super().run()
        folder = Path("hearth") if self.editable_mode else Path(self.build_lib) / "hearth"
        if protoc.main(["protoc", f"-I{IPC}", f"-o{folder / 'protocol.pb'}", "hearth.proto"]):
            raise SystemExit(f"cannot compile {IPC / 'hearth.proto'}")


setup(cmdclass={"build_py": BuildWithProtocol})
