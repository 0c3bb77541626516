import json
import shutil
import socket
from urllib.request import Request, urlopen
from xml.etree import ElementTree

import pytest

import workloads
from agentx.artifacts.schemas.validation import CallChecker
from agentx.compiler import build
from agentx.compiler.eval.bench import fine_tuning
from agentx.compiler.eval.bench.gbnf import to_gbnf
from agentx.compiler.eval.bench.peer import serve
from agentx.runtime.grammar.aliases import CALLS, exact_aliases
from agentx.runtime.grammar.fragments import compile_fragment
from agentx.runtime.grammar.matcher import plan_rules
from agentx.runtime.grammar.notation import Notation
from workloads import tool, trace

SERVER = shutil.which("llama-server")
needs_server = pytest.mark.skipif(not SERVER, reason="llama-server is not on the PATH")


@pytest.fixture
def bench(agentx, spliced, tests_file):
    def run(*options, bundle=spliced, traces=tests_file):
        ran = agentx("bench", bundle, "--traces", traces, "--json", "--threads", 1, *options)
        return json.loads(ran.out) if ran.status == 0 else ran

    return run


def test_every_row_runs_and_none_profits_from_another(bench):
    result = bench()
    rows = result["rows"]
    assert result["changed"] == {"cache": 0, "drafts": 0}
    assert list(rows) == ["warm", "warm-1", "cold", "cache", "drafts", "agentx", "floor"]
    assert all(0 < row["p50"] <= row["p95"] <= row["worst"] and 0 <= row["outside"] < 1 for row in rows.values())
    prefilled = {name: row["prefilled_tokens"] for name, row in rows.items()}
    assert prefilled["cold"] > prefilled["warm"] > prefilled["warm-1"]
    assert prefilled["drafts"] > prefilled["cache"] == prefilled["agentx"] > 5
    ours = rows["agentx"]
    assert ours["won"] - ours["lost"] == 2 * (ours["accuracy"] - rows["warm"]["accuracy"])


def test_techniques_and_other_bundles_get_rows(bench, bundle):
    rows = bench("--rows", "agentx,shares", "--also", bundle)["rows"]
    assert {"no-hidden", "no-tree", "exspec"} < set(rows) and rows[f"{bundle}/"]["accuracy"] == 0.5
    assert rows["no-splice"]["prefilled_tokens"] > rows["agentx"]["prefilled_tokens"]
    assert rows["no-prior"]["accuracy"] == 0  # the model is random


def test_the_chat_row_prefills_no_history(bench, save):
    history = [{"role": "user", "content": "light up the attic"}, {"role": "assistant", "content": "The attic is lit."}]
    asked = {"request": "call Gus", "calls": []}
    rows = bench("--rows", "agentx,chat", traces=save("chat.jsonl", json.dumps(asked | {"history": history})))["rows"]
    alone = bench("--rows", "agentx", traces=save("alone.jsonl", json.dumps(asked)))["rows"]
    assert rows["agentx"]["prefilled_tokens"] > rows["chat"]["prefilled_tokens"] == alone["agentx"]["prefilled_tokens"]


def test_the_report_draws_each_row_and_names_stay_text(agentx, bundle, tests_file, tmp_path):
    other = shutil.copytree(bundle, tmp_path / "<b>&")
    for name in ("page.html", "chart.svg"):
        options = ["--rows", "agentx,floor", "--also", other, "--report", tmp_path / name, "--limit", 1]
        assert "1 request." in agentx("bench", bundle, "--traces", tests_file, *options).out
    page, chart = (tmp_path / "page.html").read_text(), ElementTree.parse(tmp_path / "chart.svg")
    assert "<svg" in page and "&lt;b&gt;&amp;" in page and "<b>" not in page
    assert {"warm", "agentx", "floor"} < {element.text for element in chart.iter()}


@pytest.mark.parametrize(
    ("option", "value", "cause"),
    [
        ("--report", "absent/page.html", "no such folder"),
        ("--report", "page.pdf", "writes .html"),
        ("--against", "no-such-server", "is neither"),
        ("--against", "false", "did not start serving"),
    ],
)
def test_a_bad_report_or_peer_is_refused(bench, option, value, cause):
    assert cause in bench("--rows", "warm", option, value).err


def test_a_url_where_nothing_answers_is_refused(bench):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        ran = bench("--rows", "warm", "--against", f"http://127.0.0.1:{closed.getsockname()[1]}")
    assert ran.status == 2 and "no llama-server answers" in ran.err


MODES = ['say "hi"\\\b', "ü", [1, {"a_b": None}]]
SET_MODE = tool("set_mode", mode={"enum": MODES}, steps={"type": "array", "items": {"type": "boolean"}, "maxItems": 2})


@pytest.fixture(scope="module")
def modes(gguf, tmp_path_factory):
    """A bundle and its traces."""
    traces = [trace(f"mode {n}", ("set_mode", {"mode": MODES[n % 3], "steps": []})) for n in range(6)]
    inputs = workloads.write(folder := tmp_path_factory.mktemp("modes"), [SET_MODE], traces)
    return {"bundle": build(**inputs, model=gguf, out=folder / "out"), "traces": inputs["traces"][0]}


@pytest.fixture(scope="module")
def url(gguf):
    with serve([SERVER, "--model", str(gguf), "--threads", "1", "--parallel", "1"]) as address:
        yield address


@needs_server
def test_whatever_the_server_samples_under_the_grammar_is_a_valid_plan(url):
    tools = [SET_MODE, tool("go_on", required=[], n={"type": "integer"})]
    aliases = exact_aliases(tools)
    fragments = [compile_fragment(each, alias, CALLS) for each, alias in zip(tools, aliases, strict=True)]
    job = {"prompt": "go", "grammar": to_gbnf(plan_rules(fragments, "none"), references=False), "n_predict": 200}
    calls = []
    for seed in range(40):
        body = json.dumps(job | {"seed": seed, "temperature": 5, "top_k": 0, "top_p": 1, "min_p": 0}).encode()
        reply = json.load(urlopen(Request(f"{url}/completion", body, {"Content-Type": "application/json"})))
        if reply["stop_type"] == "eos":
            calls += Notation(CALLS, aliases, tools).parse(reply["content"])
    assert CallChecker(tools).fault(calls) is None
    assert all(any(call.arguments.get("mode") == mode for call in calls) for mode in MODES)


@needs_server
def test_a_running_server_gets_warms_prompt_and_keeps_its_tool_list(bench, modes, url):
    rows = bench("--rows", "warm", "--against", f"{url}/", "--limit", 1, **modes)["rows"]
    assert rows["peer"]["errors"] == rows["warm"]["errors"] == 0
    assert rows["peer"]["prefilled_tokens"] == rows["warm"]["prefilled_tokens"]


@needs_server
def test_a_servers_program_is_started_with_the_fastest_of_its_settings(bench, modes):
    result = bench("--rows", "warm", "--against", SERVER, "--limit", 1, **modes)
    assert "--flash-attn" in result["modes"]["peer"] and result["rows"]["peer"]["output_tokens"] > 0


def test_a_trained_bundle_has_the_rows_of_its_own_techniques(bench, trained):
    result = bench("--rows", "agentx,shares", bundle=trained)
    assert {"no-cascade", "all-logits"} < set(result["rows"]) and "no-splice" not in result["rows"]
    assert result["changed"]["all-logits"] == 0


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--rows", "tuned"], "needs --against with the program"),
        (["--rows", "tuned", "--against", "http://127.0.0.1:1"], "needs --against with the program"),
        (["--rows", "tuned", "--against", "false"], "needs a trained bundle"),
        (["--no-warm"], "--no-warm needs --against"),
    ],
)
def test_a_row_without_what_it_needs_is_refused(bench, options, cause):
    assert cause in bench(*options).err


@needs_server
def test_the_tuned_server_reads_no_tools_and_has_learnt_the_traces(bench, trained, home, pupil, monkeypatch):
    monkeypatch.setattr(fine_tuning, "_EPOCHS", 40)  # which a random model needs
    options = ["--rows", "agentx,tuned", "--against", SERVER, "--model", pupil, "--no-warm", "--limit", 12]
    result = bench(*options, bundle=trained, traces=home["traces"][0])
    assert isinstance(result, dict), result.err
    rows = result["rows"]
    assert set(rows) == {"agentx", "peer", "tuned"} and rows["peer"]["speedup"] == 1
    assert (
        result["modes"]["tuned"].startswith(("q4_0", "q8_0")) and rows["tuned"]["accuracy"] > rows["peer"]["accuracy"]
    )
