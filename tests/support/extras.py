"""Some systems have no wheels for some extras. This plugin skips a test that fails for want of one of those."""

import re
from importlib.util import find_spec

import pytest

# Each extra's modules, and the other errors that say that it is missing.
_EXTRAS = {
    "mlx": (["mlx", "mlx_lm"], "the engine mlx is not installed here|metadata was found for mlx"),
    "train": (["torch", "transformers", "peft"], "--train needs torch, which is not installed"),
    "voice": (["sherpa_onnx", "soundfile", "soxr", "espeakng_loader", "ctranslate2"], r"its extra \[voice\]"),
}
_ABSENT = {
    extra: re.compile("|".join([complaint, *(f"No module named '{module}'" for module in modules)]))
    for extra, (modules, complaint) in _EXTRAS.items()
    if not find_spec(modules[0])
}


def _wanted(error):
    return next((f"needs the extra [{extra}]" for extra, signs in _ABSENT.items() if signs.search(error)), None)


def skip_if_wanted(error):
    """Takes what a command has printed, which a failed assertion may not show."""
    if reason := _wanted(error):
        pytest.skip(reason)


def _excused(report):
    if report.failed and (reason := _wanted(report.longreprtext)):
        report.outcome = "skipped"
        report.longrepr = (report.fspath, 0, reason)
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _excused((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _excused((yield))
