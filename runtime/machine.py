"""What this process may use of the machine."""

import os
import platform
import subprocess
import sys
from contextlib import suppress
from pathlib import Path


def usable_cores(sysfs: Path = Path("/sys")) -> int:
    """Physical cores within the process's affinity and its container's CPU quota.

    The engine's threads spin while they wait for each other, so one too many costs more than one too few.
    """
    if sys.platform == "darwin":
        fast = _sysctl("hw.perflevel0.physicalcpu") or _sysctl("hw.physicalcpu")
        return int(fast) if fast.isdigit() else os.cpu_count() or 1
    topology = "devices/system/cpu/cpu{}/topology/thread_siblings_list"
    cores = len({_read(sysfs / topology.format(cpu)) or cpu for cpu in os.sched_getaffinity(0)})
    groups = sysfs / "fs/cgroup"
    own = groups / _read(Path("/proc/self/cgroup")).rpartition("::/")[2]
    quotas = [_read(folder / "cpu.max").split() for folder in (own, *own.parents) if folder.is_relative_to(groups)]
    quotas.append([_read(groups / "cpu/cpu.cfs_quota_us"), _read(groups / "cpu/cpu.cfs_period_us")])
    limits = [int(quota[0]) // int(quota[1]) for quota in quotas if len(quota) == 2 and all(map(str.isdigit, quota))]
    return max(1, min([cores, *limits]))


def processor() -> str:
    if sys.platform == "darwin":
        return _sysctl("machdep.cpu.brand_string")
    first = _read(Path("/proc/cpuinfo")).partition("\n\n")[0]
    fields = {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in first.splitlines())}
    details = ", ".join(f"{key} {fields[key]}" for key in ("cpu family", "model", "CPU part") if key in fields)
    return f"{fields.get('model name', platform.machine())} ({details})"


def _read(path: Path) -> str:
    with suppress(OSError):
        return path.read_text().strip()
    return ""


def _sysctl(name: str) -> str:
    return subprocess.run(["/usr/sbin/sysctl", "-n", name], capture_output=True, text=True).stdout.strip()
