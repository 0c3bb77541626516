import logging
import shutil
import sys
from contextlib import closing
from dataclasses import dataclass

import pytest
from hypothesis import HealthCheck, settings

import tiny
import workloads
from agentx.cli.main import main
from agentx.compiler import build, models
from agentx.compiler.progress import Progress
from agentx.runtime import load
from agentx.runtime.agent import open_planner
from agentx.runtime.engines import open_model

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=80, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_caches(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AGENTX_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("HF_HOME", str(tmp_path_factory.mktemp("hub")))
        patch.setenv("HF_HUB_OFFLINE", "1")
        yield


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    return tiny.checkpoint(tmp_path_factory.mktemp("models") / "tiny", scale=0.3)


@pytest.fixture(scope="session")
def gguf(checkpoint):
    return models.prepare(str(checkpoint), "f16", Progress())


@pytest.fixture(scope="session")
def model(gguf):
    with closing(open_model("llama.cpp", gguf, threads=1)) as opened:
        yield opened


@pytest.fixture(scope="session")
def home(tmp_path_factory):
    return workloads.write(tmp_path_factory.mktemp("home"), workloads.HOME_TOOLS, workloads.HOME_TRACES)


@pytest.fixture(scope="session")
def bundle(tmp_path_factory, home, gguf):
    """Shared: a test that changes it takes `copy`."""
    return build(**home, model=gguf, out=tmp_path_factory.mktemp("bundles") / "home.bundle", exact=True, threads=1)


@pytest.fixture(scope="session")
def spliced(tmp_path_factory, home, gguf):
    return build(**home, model=gguf, out=tmp_path_factory.mktemp("bundles") / "home.bundle", exact=False, threads=1)


@pytest.fixture
def copy(bundle, tmp_path):
    return shutil.copytree(bundle, tmp_path / "copy.bundle")


@pytest.fixture(scope="session", params=["bundle", "spliced"])
def agent(request):
    with load(request.getfixturevalue(request.param), threads=1) as loaded:
        yield loaded


@pytest.fixture(scope="session")
def planner(bundle):
    return open_planner(bundle, threads=1)


@pytest.fixture
def tests_file(tmp_path):
    traces = [workloads.trace("make it 27 degrees", ("set_heat", {"degrees": n})) for n in (27, 8)]
    return workloads.write(tmp_path / "tests", [], traces)["traces"][0]


@dataclass
class Ran:
    status: int
    out: str
    err: str


@pytest.fixture
def agentx(capsys, monkeypatch):
    """Runs the command. Anything that would be a traceback fails the test."""

    def run(*arguments):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["agentx", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            main()
        return Ran(ending.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture
def warnings(caplog):
    """The messages that agentx logs, whether or not a command has taken over its logger."""
    log = logging.getLogger("agentx")
    before, log.handlers, log.propagate = (log.handlers, log.propagate), [caplog.handler], False
    yield lambda: [record.getMessage() for record in caplog.records if record.levelno >= logging.WARNING]
    log.handlers, log.propagate = before
