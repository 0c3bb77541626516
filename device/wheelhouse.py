"""Make a folder of wheels from which a Linux device installs agentx with no compiler and no network.

It needs pip and a C++ compiler. For another architecture than this machine's, that is Debian's g++-aarch64-linux-gnu or
g++-x86-64-linux-gnu. Run it on a system no newer than the devices', since the engine links to its C library.
"""

import argparse
import base64
import hashlib
import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
import tomllib
import zipfile
from collections.abc import Mapping
from fnmatch import fnmatch
from pathlib import Path

HERE = Path(__file__).resolve().parent
_X86_V3 = ("AVX", "AVX2", "BMI2", "FMA", "F16C")
# Each CPU's architecture, and all that the engine may assume of it.
CPUS = {
    "x86-64-v2": ("x86_64", ["-DGGML_SSE42=ON", *(f"-DGGML_{name}=OFF" for name in _X86_V3)]),
    "x86-64-v3": ("x86_64", ["-DGGML_SSE42=ON", *(f"-DGGML_{name}=ON" for name in _X86_V3)]),
    "armv8": ("aarch64", ["-DGGML_CPU_ARM_ARCH=armv8-a"]),
    "armv8.2": ("aarch64", ["-DGGML_CPU_ARM_ARCH=armv8.2-a+dotprod+fp16"]),
}
# Files that no device reads: headers, second copies of libraries, test suites, and a back end for PyPy.
_UNUSED = {
    "llama_cpp_python": ("lib/*", "lib64/*", "include/*", "*.so.*.*", "*/libggml*.so", "*/libllama.so.*"),
    "numpy": ("numpy/*/tests/*", "numpy/tests/*", "*.pyi", "*.h", "*.a"),
    "zstandard": ("zstandard/_cffi*",),
}
_STRIPPED = ("cryptography", "pyyaml", "zstandard")  # whose libraries come with megabytes of symbols


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cpu", choices=CPUS, help="the oldest that a device has")
    parser.add_argument("out", type=Path, help="a new folder, or an earlier wheelhouse, whose engine is then kept")
    parser.add_argument("--python", default=f"{sys.version_info[0]}.{sys.version_info[1]}", help="the devices' version")
    parser.add_argument("--extras", default="", help="of mcp,serve,voice")
    given = parser.parse_args()
    if given.out.is_dir() and any(p.suffix != ".whl" and p.name != "requirements.txt" for p in given.out.iterdir()):
        sys.exit(f"{given.out}: holds other files than a wheelhouse's, so it is left alone")
    given.out.mkdir(parents=True, exist_ok=True)
    engine = _engine(given.cpu, given.out)
    with tempfile.TemporaryDirectory() as name:
        folder, architecture = Path(name), CPUS[given.cpu][0]
        shutil.rmtree(HERE / "build", ignore_errors=True)  # setuptools would pack what an earlier run left there
        _pip("wheel", "--no-deps", "--wheel-dir", folder / "own", HERE)
        own = f"{next((folder / 'own').iterdir())}[{given.extras}]".removesuffix("[]")
        systems = ["linux", "manylinux2014", *(f"manylinux_2_{minor}" for minor in range(17, 32))]
        wanted = [f"--platform={system}_{architecture}" for system in systems] + [f"--python-version={given.python}"]
        _pip("download", "--only-binary=:all:", *wanted, "--dest", folder / "all", engine, own)
        for old in set(given.out.glob("*.whl")) - {engine}:
            old.unlink()
        for wheel in (folder / "all").iterdir():
            if wheel.name != engine.name:
                _slim(wheel, given.out / wheel.name, architecture)
    (given.out / "requirements.txt").write_text("".join(map(_pinned, sorted(given.out.glob("*.whl")))))
    print(f"On a device: pip install --no-index --no-compile -f {given.out} -r {given.out / 'requirements.txt'}")


def _engine(cpu: str, out: Path) -> Path:
    needs = tomllib.loads((HERE / "pyproject.toml").read_text())["project"]["dependencies"]
    pin, (architecture, flags) = next(need for need in needs if need.startswith("llama-cpp-python")), CPUS[cpu]
    build = "1" + cpu.replace("-", "_").replace(".", "_")  # a wheel's build tag starts with a digit
    wheel = out / f"llama_cpp_python-{pin.partition('==')[2]}-{build}-py3-none-linux_{architecture}.whl"
    if wheel.exists():
        return wheel
    flags = [*flags, "-DGGML_NATIVE=OFF", "-DGGML_OPENMP=OFF", "-DLLAVA_BUILD=OFF", "-DLLAMA_OPENSSL=OFF"]
    flags.append(shlex.quote(f"-DCMAKE_PROJECT_INCLUDE={HERE / 'engine.cmake'}"))
    if architecture != platform.machine() or sys.platform != "linux":
        if not shutil.which(f"{architecture}-linux-gnu-g++"):
            sys.exit(f"{architecture}-linux-gnu-g++ is missing. Install it, or run this on Linux on {architecture}")
        flags += ["-DCMAKE_SYSTEM_NAME=Linux", f"-DCMAKE_SYSTEM_PROCESSOR={architecture}"]
        flags += [
            f"-DCMAKE_C_COMPILER={architecture}-linux-gnu-gcc",
            f"-DCMAKE_CXX_COMPILER={architecture}-linux-gnu-g++",
        ]
    print(f"Compiling {pin} for {cpu}, which takes minutes", flush=True)
    with tempfile.TemporaryDirectory() as name:
        # pip's cache does not know a wheel's compiler flags, so it must neither give a native build nor keep this one.
        fresh = ["--no-cache-dir", "--no-binary=llama-cpp-python"]
        _pip("wheel", "--no-deps", *fresh, "--wheel-dir", name, pin, settings={"CMAKE_ARGS": " ".join(flags)})
        _slim(next(Path(name).iterdir()), wheel, architecture, f"py3-none-linux_{architecture}")
    return wheel


def _slim(source: Path, target: Path, architecture: str, tag: str = "") -> None:
    """Copy a wheel without its unused files and symbols, and perhaps under another platform's tag."""
    name = source.name.partition("-")[0].lower()
    unused, strip = (
        _UNUSED.get(name, ()),
        shutil.which(f"{architecture}-linux-gnu-strip") if name in _STRIPPED else None,
    )
    if not (unused or strip):
        shutil.copyfile(source, target)
        return
    partial, lines = target.with_name(f"partial-{target.name}"), []
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(partial, "w") as new:
        record = next(entry for entry in old.infolist() if entry.filename.endswith(".dist-info/RECORD"))
        for entry in old.infolist():
            spared = ".dist-info/" in entry.filename or not any(fnmatch(entry.filename, each) for each in unused)
            if spared and entry is not record and not entry.is_dir():
                data = old.read(entry)
                if strip and entry.filename.endswith(".so"):
                    data = _stripped(data, strip)
                if tag and entry.filename.endswith(".dist-info/WHEEL"):
                    kept = [line for line in data.decode().splitlines() if line and not line.startswith("Tag:")]
                    data = "\n".join([*kept, f"Tag: {tag}", ""]).encode()
                new.writestr(entry, data)
                digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
                lines.append(f"{entry.filename},sha256={digest},{len(data)}\n")
        new.writestr(record, "".join(lines) + f"{record.filename},,\n")
    partial.replace(target)


def _stripped(library: bytes, strip: str) -> bytes:
    with tempfile.TemporaryDirectory() as name:
        (path := Path(name, "library.so")).write_bytes(library)
        subprocess.run([strip, "--strip-unneeded", path], check=True)
        return path.read_bytes()


def _pinned(wheel: Path) -> str:
    name, version = wheel.name.split("-")[:2]
    return f"{name}=={version} --hash=sha256:{hashlib.sha256(wheel.read_bytes()).hexdigest()}\n"


def _pip(*arguments: str | Path, settings: Mapping[str, str] | None = None) -> None:
    command = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check", *arguments]
    if subprocess.run(command, env={**os.environ, **(settings or {})}).returncode:
        sys.exit(f"pip {arguments[0]} failed, as it says above")


if __name__ == "__main__":
    main()
