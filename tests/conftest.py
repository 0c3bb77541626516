import json
import logging
import shutil
import sys
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import extras
import families
import registries
import tiny
import workloads
from agentx.artifacts.progress import Progress
from agentx.cli.main import main
from agentx.compiler import build, models
from agentx.compiler.models import adapters
from agentx.compiler.train.adapter import schedule
from agentx.compiler.train.composition import composer
from agentx.runtime import load
from agentx.runtime.engines import ENGINES, open_model
from agentx.runtime.engines.base import Model
from agentx.runtime.planner.loading import open_planner
from loopback import answering

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=80, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
FEW = composer._FEW
SLOWEST = ("test_real_training.py", "test_families.py", "test_engine.py", "test_trained_drift.py", "test_voice.py")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """The slowest files go first, so that no worker is left alone with one at the end."""
    items.sort(key=lambda item: (*SLOWEST, item.path.name).index(item.path.name))


@pytest.fixture(scope="session", autouse=True)
def private_caches(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AGENTX_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("HF_HOME", str(tmp_path_factory.mktemp("hub")))
        patch.setenv("HF_HUB_OFFLINE", "1")
        patch.setenv("DOCKER_CONFIG", str(tmp_path_factory.mktemp("docker")))
        patch.delenv("AGENTX_TRUST", raising=False)
        yield


@pytest.fixture(scope="session", autouse=True)
def little_composition():
    """Builds compose as for ten times their traces, which saves each some seconds. `in_full` undoes that."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(composer, "_FEW", FEW // 10)
        yield


@pytest.fixture(scope="session", autouse=True)
def every_module():
    """A random model's attention is no use as it is, so adapters change that too, within this process."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(adapters, "_LEFT_ALONE", ())
        yield


@pytest.fixture(scope="session")
def in_full():
    """Is `build`, with as many composed traces as a user's build has."""

    def build_in_full(**options):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(composer, "_FEW", FEW)
            return build(**options)

    return build_in_full


@pytest.fixture(scope="session")
def at_length():
    """Is `build`, with training for as long as a tiny model needs to learn its traces by heart."""

    def build_at_length(**options):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(schedule, "_MAX_SMALL_EPOCHS", 60)
            patch.setattr(composer, "_FEW", 0)
            return build(**options, train=True)

    return build_at_length


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    return tiny.checkpoint(tmp_path_factory.mktemp("models") / "tiny", scale=0.3)


@pytest.fixture(scope="session")
def gguf(checkpoint):
    return models.locate(str(checkpoint), "f16", Progress(), engine="llama.cpp").converted(Progress())


@pytest.fixture(scope="session")
def model(gguf):
    with closing(open_model("llama.cpp", gguf, threads=1)) as opened:
        yield opened


@dataclass
class Kin:
    engine: str
    family: str
    checkpoint: Path
    model: Model


@pytest.fixture(scope="session", params=product(ENGINES, families.FAMILIES), ids="-".join)
def kin(request, tmp_path_factory):
    """Each family on each engine."""
    engine, family = request.param
    folder = families.checkpoint(tmp_path_factory.mktemp("models") / family, family)
    path = models.locate(str(folder), "f16", Progress(), engine=engine).converted(Progress())
    with closing(open_model(engine, path, threads=1)) as opened:
        yield Kin(engine, family, folder, opened)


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


@pytest.fixture(scope="session")
def for_mlx(tmp_path_factory, home, checkpoint):
    """With 4-bit weights, and KV that llama.cpp computed."""
    out = tmp_path_factory.mktemp("bundles") / "mlx.bundle"
    return build(**home, model=checkpoint, out=out, engine="mlx", compute_engine="llama.cpp", exact=False, threads=1)


@pytest.fixture(scope="session")
def pupil(tmp_path_factory):
    """A checkpoint whose output layer is strong enough for an adapter to make it sure of a token."""
    return tiny.checkpoint(tmp_path_factory.mktemp("models") / "pupil", scale=2.0, ending=0.05)


@pytest.fixture(scope="session")
def trained(tmp_path_factory, home, pupil):
    return build(**home, model=pupil, out=tmp_path_factory.mktemp("bundles") / "trained.bundle", train=True, threads=1)


@pytest.fixture
def copy(bundle, tmp_path):
    return shutil.copytree(bundle, tmp_path / "copy.bundle")


@pytest.fixture(scope="session", params=["bundle", "spliced", "for_mlx"])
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
        ran = Ran(ending.value.code or 0, *capsys.readouterr())
        extras.skip_if_wanted(ran.err)
        return ran

    return run


@pytest.fixture
def save(tmp_path):
    """Writes bytes or text as they are, and other values as JSON, one a line."""

    def write(name, *values):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        texts = (value if isinstance(value, str | bytes) else json.dumps(value) + "\n" for value in values)
        path.write_bytes(b"".join(text.encode() if isinstance(text, str) else text for text in texts))
        return path

    return write


@pytest.fixture
def checked(agentx):
    """What `check --json` prints for good input."""

    def check(*arguments):
        ran = agentx("check", "--json", *arguments)
        assert ran.status == 0, ran.err
        return json.loads(ran.out)

    return check


@pytest.fixture
def refused(agentx):
    """The error of `check` for bad input."""

    def check(*arguments):
        ran = agentx("check", *arguments)
        assert (ran.status, ran.out) == (2, "")
        return ran.err

    return check


@pytest.fixture
def web():
    """Starts an HTTP server on loopback. `answer` takes a path and a JSON body, and gives a status and a JSON body."""
    with ExitStack() as stack:
        yield lambda answer: stack.enter_context(answering(answer))


@pytest.fixture
def warnings(caplog):
    """The messages that agentx logs, whether or not a command has taken over its logger."""
    log = logging.getLogger("agentx")
    before, log.handlers, log.propagate = (log.handlers, log.propagate), [caplog.handler], False
    yield lambda: [record.getMessage() for record in caplog.records if record.levelno >= logging.WARNING]
    log.handlers, log.propagate = before


@pytest.fixture(scope="session")
def today(tmp_path_factory):
    """The home's inputs with one more tool."""
    tools, traces = [*workloads.HOME_TOOLS, workloads.BREW], [*workloads.HOME_TRACES, *workloads.BREW_TRACES]
    return workloads.write(tmp_path_factory.mktemp("today"), tools, traces)


@pytest.fixture(scope="session")
def rebuilt(tmp_path_factory, today, gguf, spliced):
    """`spliced`, rebuilt for `today`."""
    out = tmp_path_factory.mktemp("bundles") / "new.bundle"
    return build(**today, model=gguf, out=out, exact=False, threads=1, previous=spliced)


@pytest.fixture(scope="session")
def registry_folder(tmp_path_factory):
    if not registries.PROGRAM:
        pytest.skip("needs Debian's docker-registry")
    return tmp_path_factory.mktemp("registry")


@pytest.fixture(scope="session")
def registry(registry_folder):
    with registries.running(registry_folder) as host:
        yield host
