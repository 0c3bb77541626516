"""Checks with pip's dry run that `make demo` and `make test` find wheels on systems other than this one.

pip's --platform picks the wheels, but pip still evaluates markers for the machine that it runs on. So pip runs in a
child process that is told otherwise. llama.cpp compiles everywhere, and a wheel with only its metadata stands for it.
"""

import json
import shlex
import subprocess
import sys
import tempfile
import zipfile
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
_PIP = """
import json, runpy, sys
from pip._vendor.packaging import markers
environment = markers.default_environment() | json.loads(sys.argv.pop(1))
markers.default_environment = environment.copy
runpy.run_module("pip", run_name="__main__")
"""
_OPTIONAL = {"mlx", "torch"}


@dataclass(frozen=True)
class System:
    kernel: str
    machine: str
    release: str
    glibc: str
    platforms: list[str]
    has: set[str]  # those of the optional packages that it must get

    @property
    def markers(self) -> dict[str, str]:
        names = {"platform_system": self.kernel, "sys_platform": self.kernel.lower()}
        return names | {"platform_machine": self.machine, "platform_release": self.release}


_GLIBC_2_28 = ["manylinux2014_x86_64", *(f"manylinux_2_{minor}_x86_64" for minor in range(5, 29))]
SYSTEMS = {
    "an Intel Mac": System("Darwin", "x86_64", "22.6.0", "", ["macosx_13_0_x86_64"], set()),
    "macOS 13": System("Darwin", "arm64", "22.6.0", "", ["macosx_13_0_arm64"], {"torch"}),
    "macOS 14": System("Darwin", "arm64", "23.6.0", "", ["macosx_14_0_arm64"], {"mlx", "torch"}),
    "glibc 2.28": System("Linux", "x86_64", "4.18.0-553.el8_10.x86_64", "2.28", _GLIBC_2_28, {"torch"}),
}


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        _write_engine_wheel(Path(folder))
        for name, system in SYSTEMS.items():
            for goal in ("demo", "test"):
                packages = _resolve(system, _requirements(system, goal), Path(folder))
                if (found := packages & _OPTIONAL) != system.has:
                    sys.exit(f"make {goal} on {name} installs {sorted(found)}, in place of {sorted(system.has)}")
                print(f"make {goal} resolves on {name}, to {len(packages)} packages", flush=True)


def _requirements(system: System, goal: str) -> list[str]:
    """Returns all that the Makefile has pip install for the goal."""
    variables = [f"SYSTEM={system.kernel} {system.machine} {system.glibc}", "PIP=PIP"]
    recipe = subprocess.check_output(["make", "--dry-run", "--always-make", goal, *variables], cwd=ROOT, text=True)
    commands = [words for line in recipe.splitlines() if "PIP" in (words := shlex.split(line, comments=True))]
    return [word for words in commands for word in words[words.index("PIP") + 1 :] if word != "--editable"]


def _resolve(system: System, requirements: list[str], folder: Path) -> set[str]:
    options = ["--dry-run", "--ignore-installed", "--only-binary=:all:", "--no-build-isolation", "--quiet"]
    options += ["--report=-", f"--target={folder}", f"--find-links={folder}"]
    options += [f"--platform={each}" for each in system.platforms]
    command = [sys.executable, "-c", _PIP, json.dumps(system.markers), "install", *options, *requirements]
    ran = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    if ran.returncode:
        sys.exit(f"{ran.stderr}\npip finds no wheels of {shlex.join(requirements)} for {system.platforms[-1]}")
    return {each["metadata"]["name"] for each in json.loads(ran.stdout)["install"]}


def _write_engine_wheel(folder: Path) -> None:
    engine = metadata.distribution("llama-cpp-python")
    name = f"llama_cpp_python-{engine.version}"
    with zipfile.ZipFile(folder / f"{name}-py3-none-any.whl", "w") as wheel:
        for file in ("METADATA", "WHEEL"):
            wheel.writestr(f"{name}.dist-info/{file}", engine.read_text(file) or "")


if __name__ == "__main__":
    main()
