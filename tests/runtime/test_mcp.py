import os
import shlex
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from agentx.artifacts.errors import InputError
from agentx.runtime import Toolbox
from scripts import call, carry_out, statuses

SERVER = Path(__file__).parents[1] / "support/house_server.py"
COMMAND = shlex.join([sys.executable, str(SERVER)])
RING = [call("find_person", name="Ada"), call("dial", number="$1.phone")]


@pytest.fixture
def noted(tmp_path, monkeypatch):
    (file := tmp_path / "calls.txt").touch()
    monkeypatch.setenv("HOUSE_LOG", str(file))
    return lambda: file.read_text().splitlines()


@pytest.fixture(params=["stdio", "http"])
def house(request, noted):
    if request.param == "stdio":
        with Toolbox(mcp=COMMAND) as tools:
            yield tools
        return
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url, number = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", listener.fileno()
        process = subprocess.Popen([sys.executable, SERVER, str(number)], pass_fds=[number])
    try:
        with Toolbox(mcp=url) as tools:
            yield tools
    finally:
        process.kill()
        process.wait()


def test_calls_errors_consent_and_a_call_that_hangs(house, noted):
    refused, *_ = carry_out(house, RING)
    assert statuses(refused) == ["done", "refused"] and "not marked safe" in refused.answer and not noted()
    run, *_ = carry_out(house, [*RING, call("set_heat", degrees=20)], allow=["dial"])
    assert [step.result for step in run.calls[1:]] == ["ringing", 20] and noted() == ["dial 555-0100", "heat 20"]
    failed, *_ = carry_out(house, [call("find_person", name="Bo")])
    assert failed.outcome == "failed" and "nobody is called Bo" in failed.answer
    hung, *_ = carry_out(house, *[[call("set_heat", degrees=17)]] * 2, timeout=2)
    assert statuses(hung) == ["unknown"] and noted().count("heat 17") == 1
    assert carry_out(house, RING[:1])[0].outcome == "done"


def test_a_call_in_which_the_server_dies_is_unknown_and_not_made_again(house, noted, request):
    run, *_ = carry_out(house, *[[call("set_heat", degrees=16), *RING]] * 2, allow=["*"])
    assert statuses(run) == ["unknown", "skipped", "skipped"] and noted() == ["heat 16"]
    after, *_ = carry_out(house, RING[:1])
    if request.node.callspec.params["house"] == "stdio":
        assert "the boiler burst" in run.answer and after.outcome == "done"
    else:
        assert after.outcome == "failed" and "cannot be reached" in after.answer


def test_a_server_that_died_between_calls_is_started_again(noted):
    with Toolbox(mcp=COMMAND) as tools:
        os.kill(carry_out(tools, RING[:1])[0].calls[0].result["pid"], signal.SIGKILL)
        time.sleep(0.6)  # past the time in which a server's last answer vouches for it
        assert carry_out(tools, RING, allow=["dial"])[0].outcome == "done"


def test_several_servers_and_functions_work_together_and_closing_ends_them(noted):
    entry = {"command": sys.executable, "args": [str(SERVER)], "env": {"HOUSE_LOG": "${HOUSE_LOG}"}}
    with Toolbox({"twice": lambda text: text * 2}, mcp={"mcpServers": {"up": entry, "down": entry}}) as tools:
        plan = [call("up_find_person", name="Ada"), call("down_find_person", name="Cy"), call("twice", text="$2.name")]
        first, second, third = (step.result for step in carry_out(tools, plan)[0].calls)
    assert first["pid"] != second["pid"] and third == "CyCy"
    for result in (first, second):
        with pytest.raises(ProcessLookupError):
            os.kill(result["pid"], 0)


def test_a_server_that_does_not_start_is_named():
    with pytest.raises(InputError, match=r"gave no list of tools.*no luck"):
        Toolbox(mcp=shlex.join([sys.executable, "-c", "raise SystemExit('no luck')"]))


def test_the_command_plans_and_calls_a_server(agentx, bundle, noted, save):
    document = {"mcpServers": {"house": {"command": sys.executable, "args": [str(SERVER)]}}}
    document["mcpServers"]["house"]["env"] = {"HOUSE_LOG": os.environ["HOUSE_LOG"]}
    refused = agentx("run", bundle, "call Gus", "--mcp", save("servers.json", document), "--threads", 1)
    assert refused.status == 1 and "--yes" in refused.err and not noted()
    assert agentx("run", bundle, "call Gus", "--mcp", COMMAND, "--yes", "--threads", 1).status == 0
    assert noted() == ["dial 555-0100"]
