"""Whatever the options of a trained build, the model trains on the very tokens that a device gives it."""

import re

import pytest
from distributed import LocalCluster

import families
import workloads
from agentx.artifacts.bundle.reader import Bundle
from agentx.artifacts.errors import InputError
from agentx.artifacts.records import Call, Trace, Turn
from agentx.compiler import build
from agentx.compiler.train.adapter.trainer import Trainer
from agentx.runtime.planner.doctor import memory_for
from agentx.runtime.planner.loading import open_planner
from agentx.runtime.planner.requests import PlanParams
from workloads import HOME_TOOLS, HOME_TRACES, flags, tool, trace

BRIEF = {"train": True, "train_tokens": 1500, "threads": 1}
MAIL = tool("mail", "Send mail.", to={"type": "string", "maxLength": 40})
MAILS = [trace(f"mail {n} to p{n}@acme.org", ("mail", {"to": f"p{n}@acme.org"})) for n in range(40)]


@pytest.fixture
def seen(monkeypatch):
    """The samples that builds train on."""
    samples = []
    step = Trainer.step

    def recorded(self, pack, rate):
        samples.extend(pack.samples)
        return step(self, pack, rate)

    monkeypatch.setattr(Trainer, "step", recorded)
    return samples


def shared_with_a_device(folder, samples, traces):
    """Returns the text of the samples whose prompt a device builds for a trace, and whose plan its grammar takes."""
    planner = open_planner(folder, threads=1)
    session = planner.session
    prompts = [planner.input_processor.prepare(each.to_request(), PlanParams()).prompt.tokens for each in traces]
    shared = [sample for sample in samples if sample.prompt in prompts]
    for sample in shared:
        matcher = planner.toolsets.own.grammar.start()
        for token in sample.completion[:-1]:
            assert matcher.allows(token)
            matcher.take(token)
    return "".join(session.vocabulary.text([*sample.prompt, *sample.completion]) for sample in shared)


def test_instructions_a_notation_and_a_frame_are_trained_in(pupil, seen, save, tmp_path):
    inputs = workloads.write(tmp_path / "in", [MAIL], MAILS)
    options = {"instructions": save("told", "Serve the house."), "notation": "calls", "frame": "chat"}
    out = build(**inputs, model=pupil, out=tmp_path / "out", context_size=256, **options, **BRIEF)
    text = shared_with_a_device(out, seen, MAILS)
    assert text.startswith("<|im_start|>system\nServe the house.<|im_end|>")
    assert re.search(r"<\|im_start\|>assistant\n\w+\(\w+=", text)


def test_a_models_own_syntax_is_trained_in(seen, tmp_path):
    hermes = families.checkpoint(tmp_path / "hermes", "qwen2")
    inputs = workloads.write(tmp_path / "in", [MAIL], MAILS)
    options = BRIEF | {"train_tokens": 3000, "context_size": 800}
    out = build(**inputs, model=hermes, out=tmp_path / "out", notation="native", **options)
    assert '<tool_call>\n{"name": "mail"' in shared_with_a_device(out, seen, MAILS)


def test_tools_whose_list_would_overflow_the_context_take_no_room(pupil, seen, tmp_path):
    tools = [MAIL, *(tool(f"start_the_machine_in_{a}{b}", "Start it.") for a in "bcdfghjk" for b in "aeiou")]
    inputs = workloads.write(tmp_path / "in", tools, MAILS)
    out = build(**inputs, model=pupil, out=tmp_path / "out", context_size=160, **BRIEF)
    layout = Bundle(out).manifest.layout
    assert layout.prefixes[0].tokens < 20 and not layout.descriptions
    assert shared_with_a_device(out, seen, MAILS)


def test_redaction_comes_before_training_also_beside_a_scheduler(agentx, pupil, seen, tmp_path):
    earlier = (
        Turn("user", "who is it"),
        Turn("assistant", "Jo.", (Call("mail", {"to": "jo@acme.org"}, "x@acme.org"),)),
    )
    traces = [Trace(each.request, each.calls, earlier * (n % 2)) for n, each in enumerate(MAILS)]
    inputs = workloads.write(tmp_path / "in", [MAIL], traces)
    options = BRIEF | {"model": pupil, "redact": True, "context_size": 400}
    with LocalCluster(1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        out = build(**inputs, out=tmp_path / "out", scheduler=cluster.scheduler_address, **options)
    assert agentx("diff", out, *flags(inputs)).status == 0
    assert not any(b"acme" in path.read_bytes() for path in out.rglob("*") if path.is_file())
    text = open_planner(out, threads=1).session.vocabulary.text
    assert not any("acme" in text(sample.inputs) for sample in seen)
    planned = [(each, found) for each in seen if (found := re.search(r'"(.+)"', text(each.completion)))]
    assert len(planned) > 10
    for sample, found in planned:
        assert re.fullmatch(r"[a-z]+\d+@example\.com", found[1]) and f"to {found[1]}" in text(sample.prompt)


def test_without_training_earlier_calls_have_no_say_in_redaction(checked, tmp_path):
    login = tool("log_in", password={"type": "string"})
    history = (Turn("user", "use hunter2"), Turn("assistant", "Done.", (Call("log_in", {"password": "hunter2"}),)))
    inputs = workloads.write(tmp_path, [login], [Trace("thanks", (), history)])
    [found] = checked(*flags(inputs), "--redact")["traces"]
    assert found["history"] == [{"role": "user", "content": "use hunter2"}, {"role": "assistant", "content": "Done."}]


def test_only_a_trained_model_does_without_a_tool_list(home, gguf, tmp_path):
    with pytest.raises(InputError, match="--tool-list none needs --train"):
        build(**home, model=gguf, out=tmp_path / "out", tool_list="none")


def test_check_estimates_what_a_trained_build_then_gives(checked, home, pupil, trained):
    guess = checked(*flags(home), "--train", "--model", pupil, "--threads", 1)["estimate"]
    manifest = Bundle(trained).manifest
    training = guess["training"]
    assert training["tokens"] == pytest.approx(manifest.training.tokens, rel=0.02)
    assert training["adapter_bytes"] == pytest.approx(manifest.adapter.size, rel=0.05)
    assert guess["kv_bytes"] == pytest.approx(manifest.kv_bytes, abs=1024)  # a chunk's header
    assert guess["memory_bytes"] == pytest.approx(memory_for(manifest), rel=0.01)
    assert guess["bundle_bytes"] >= manifest.size and guess["static_tokens"] == manifest.layout.prefixes[0].tokens
    assert guess["build_seconds"] >= training["seconds"] and training["build_memory_bytes"] > 100_000_000


def test_check_follows_a_project_that_trains_and_gives_it_advice_that_suits(agentx, pupil, save, tmp_path):
    wordy = [tool(f"do_{n}", f"It does thing {n} " + "very " * 60) for n in range(20)]
    inputs = workloads.write(tmp_path, [MAIL, *wordy], MAILS)
    assert "the tool list takes" in agentx("check", *flags(inputs)).err
    project = save("agentx.toml", f'tools = "tools.json"\ntraces = "traces.jsonl"\nmodel = "{pupil}"\ntrain = true\n')
    ran = agentx("check", "--config", project, "--train-tokens", 2000, "--threads", 1)
    assert "for 2,000 tokens" in ran.out and "an adapter of" in ran.out
    assert "weights can give traces away" in ran.err and "tool list" not in ran.err


def test_check_refuses_what_a_trained_build_would(refused, home, pupil, gguf, tmp_path):
    few = workloads.write(tmp_path, HOME_TOOLS, HOME_TRACES[:29])
    assert "30 distinct traces or more" in refused(*flags(few), "--train", "--model", pupil)
    assert "only as GGUF" in refused(*flags(home), "--train", "--model", gguf)
    assert "Raise --budget" in refused(*flags(home), "--train", "--model", pupil, "--budget", "1kB")
    assert "needs --train" in refused(*flags(home), "--train-tokens", 9)
