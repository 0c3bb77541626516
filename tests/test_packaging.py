import json
import os
import shutil
import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]
FOLDERS = ["artifacts", "cli", "compiler", "datasets", "runtime"]


def copy_source(source, folders):
    for folder in folders:
        shutil.copytree(
            ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__", "build", "*.egg-info")
        )


def install(source, site):
    offline = ["--no-deps", "--no-build-isolation", "--no-index", "--no-compile"]
    subprocess.run([sys.executable, "-m", "pip", "install", *offline, "--target", site, source], check=True)


def project(path):
    return tomllib.loads((ROOT / path).read_text())["project"]


def link_requirements(needs, site, linked):
    """In place of pip, which would need the network and compile the engine: just these packages and their own."""
    for need in map(Requirement, needs):
        if (not need.marker or need.marker.evaluate({"extra": ""})) and need.name not in linked:
            linked.add(need.name)
            found = metadata.distribution(need.name)
            for name in {file.parts[0] for file in found.files} - {"..", "__pycache__"}:
                if not (site / name).exists():
                    (site / name).symlink_to(found.locate_file(name))
            link_requirements(found.requires or [], site, linked)


def test_an_installed_wheel_has_every_file_and_builds_outside_the_checkout(tmp_path, home, gguf):
    source, site = tmp_path / "source", tmp_path / "site"
    copy_source(source, FOLDERS)
    wanted = {path.relative_to(source) for path in source.rglob("*") if path.is_file()}
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    install(source, site)
    assert {path.relative_to(site / "agentx") for path in (site / "agentx").rglob("*") if path.is_file()} == wanted

    def installed(*command):
        settings = os.environ | {"PYTHONPATH": str(site)}
        return subprocess.run(command, cwd=tmp_path, env=settings, capture_output=True, text=True, check=True).stdout

    assert str(site) in installed(sys.executable, "-c", "import agentx.compiler as c; print(c.__file__)")
    files = ["--tools", home["tools"], "--traces", home["traces"][0]]
    installed(site / "bin/agentx", "build", *files, "--model", gguf, "--out", "home.bundle")
    assert "find_person" in installed(site / "bin/agentx", "plan", "home.bundle", "call Gus")


def test_the_wheel_for_devices_asks_for_the_same_releases_as_the_full_one():
    full, device = project("pyproject.toml"), project("device/pyproject.toml")
    extras = device["optional-dependencies"]
    assert (
        set(device["dependencies"] + extras["mcp"]) < set(full["dependencies"]) and device["version"] == full["version"]
    )
    assert extras["serve"] == full["optional-dependencies"]["serve"]


def test_the_wheel_for_devices_alone_pulls_plans_and_runs(agentx, registry, bundle, save, tmp_path):
    copy_source(tmp_path / "source", [*FOLDERS, "device"])
    install(tmp_path / "source/device", site := tmp_path / "site")
    link_requirements(project("device/pyproject.toml")["dependencies"], site, set())
    assert not any((site / name).exists() for name in ("sklearn", "scipy", "datasets", "pyarrow", "agentx/compiler"))

    def device(*arguments):
        command = [sys.executable, "-S", site / "bin/agentx", *arguments]  # -S leaves out all that is installed here
        return subprocess.run(
            command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(site)}, capture_output=True, text=True
        )

    agentx("push", bundle, f"{registry}/acme/device:1")
    assert (
        device("pull", f"{registry}/acme/device:1", "--out", "home", "--require-kv", "--threads", "1").returncode == 0
    )
    planned = device("plan", "home", "make it 27 degrees", "--json", "--threads", "1")
    assert json.loads(planned.stdout)["calls"] == [{"name": "set_heat", "arguments": {"degrees": 27}}]
    save("house.py", "def set_heat(degrees: int):\n    open('heat', 'w').write(str(degrees))\n")
    device("run", "home", "make it 27 degrees", "--module", "house.py", "--yes", "--threads", "1")
    assert (tmp_path / "heat").read_text() == "27"
    refused = device("build", "--tools", "tools.json")
    assert refused.returncode == 2 and "the install for devices leaves out" in refused.stderr
