from dataclasses import dataclass, replace

import pytest

import tiny
from agentx.artifacts.errors import InputError
from agentx.artifacts.progress import Progress
from agentx.artifacts.records import Call, Trace, Turn
from agentx.compiler import build
from agentx.compiler.data.corpus import identity
from agentx.compiler.models import ModelSource, locate, open_text_model

TEXT = 'Set the heat to 21°,  then call "Zoë" <tool_call>\n<|im_end|>'


def test_a_model_without_its_weights_gives_the_engines_tokens_and_facts(kin):
    source = locate(str(kin.checkpoint), "f16", Progress(), engine=kin.engine)
    for files in (source.files, source.converted(Progress())):
        found = open_text_model(kin.engine, files)
        assert replace(found.facts, quantisation="") == replace(kin.model.facts, quantisation="")
        assert found.tokenizer.pieces == kin.model.tokenizer.pieces
        assert found.tokenizer.controls == kin.model.tokenizer.controls
        assert found.tokenizer.text(TEXT) == kin.model.tokenizer.text(TEXT)
        assert found.tokenizer.markup(TEXT) == kin.model.tokenizer.markup(TEXT)


@pytest.mark.parametrize("engine", ["llama.cpp", "mlx"])
def test_a_format_that_cannot_be_had_is_refused_before_any_conversion(home, tmp_path, monkeypatch, engine):
    monkeypatch.setattr(ModelSource, "converted", lambda *_: pytest.fail("the weights were converted"))
    model = tiny.checkpoint(tmp_path / "model")
    with pytest.raises(InputError, match="--notation native cannot be had"):
        build(**home, model=model, out=tmp_path / "out", engine=engine, notation="native")


def test_a_new_field_leaves_a_traces_identity_as_the_first_release_had_it():
    @dataclass(frozen=True)
    class LaterTrace(Trace):
        missing: str = ""

    # The first release cleared `generated_by` before it hashed a trace.
    parts = ("hi", (Call("a", {"y": 1.5, "x": ["é"]}, {"ok": True}),), (Turn("user", "u"),), "c", "a", "g", "done")
    assert identity(Trace(*parts)).hex() == identity(LaterTrace(*parts)).hex() == "009cff0e11633e92d981681e862abbb2"
