import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
FOLDERS = ["artifacts", "cli", "compiler", "datasets", "runtime"]


def test_an_installed_wheel_has_every_file_and_builds_outside_the_checkout(tmp_path, home, gguf):
    source, site = tmp_path / "source", tmp_path / "site"
    for folder in FOLDERS:
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__"))
    wanted = {path.relative_to(source) for path in source.rglob("*") if path.is_file()}
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    offline = ["--no-deps", "--no-build-isolation", "--no-index", "--no-compile"]
    subprocess.run([sys.executable, "-m", "pip", "install", *offline, "--target", site, source], check=True)
    assert {path.relative_to(site / "agentx") for path in (site / "agentx").rglob("*") if path.is_file()} == wanted

    def installed(*command):
        settings = os.environ | {"PYTHONPATH": str(site)}
        return subprocess.run(command, cwd=tmp_path, env=settings, capture_output=True, text=True, check=True).stdout

    assert str(site) in installed(sys.executable, "-c", "import agentx.compiler as c; print(c.__file__)")
    files = ["--tools", home["tools"], "--traces", home["traces"][0]]
    installed(site / "bin/agentx", "build", *files, "--model", gguf, "--out", "home.bundle")
    assert "find_person" in installed(site / "bin/agentx", "plan", "home.bundle", "call Gus")
