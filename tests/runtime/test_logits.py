"""A trained bundle's model computes only the logits that are asked for, and they are those of the whole model."""

import json
import tempfile
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import families
from agentx.artifacts.progress import Progress
from agentx.compiler import models
from agentx.runtime.engines import open_model
from agentx.runtime.engines.logits import DeferredLogits
from agentx.runtime.grammar.token_index import TokenIndex

TOKENS = [300, 41, 302, 77, 290]


@pytest.mark.parametrize("quant", ["f16", "q4_0"])
@pytest.mark.parametrize("family", families.FAMILIES)
def test_the_logits_are_those_of_the_whole_model(family, quant, tmp_path):
    folder = families.checkpoint(tmp_path / family, family)
    path = models.locate(str(folder), quant, Progress(), engine="llama.cpp").converted(Progress())
    with (
        closing(open_model("llama.cpp", path, 1)) as whole,
        closing(open_model("llama.cpp", path, 1, trained=True)) as own,
    ):
        assert (own.facts, own.tokenizer.pieces) == (whole.facts, whole.tokenizer.pieces)
        reference = whole.engine(64, "plain")
        expected = reference.feed(TOKENS, [1, 4])
        engine = own.engine(64, "plain")
        found = engine.feed(TOKENS, [1, 4])
        tolerance = 0.02 * np.abs(expected).max()
        few = np.array([3, 290, 7])
        assert np.abs(found[1][few] - expected[1][few]).max() < tolerance
        assert np.abs(np.asarray(found) - expected).max() < tolerance


def test_logits_outlast_the_next_batch_and_leave_no_file(gguf, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with closing(open_model("llama.cpp", gguf, 1, trained=True)) as model:
        engine = model.engine(64, "plain")
        [logits] = engine.feed(TOKENS, [4])
        before = logits[np.arange(8)].copy()
        engine.feed(TOKENS, [0])
        assert isinstance(logits, DeferredLogits) and np.array_equal(np.asarray(logits)[:8], before)
    assert not list(tmp_path.iterdir())


def test_a_device_without_a_temporary_folder_is_told_what_to_set(agentx, trained, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    ran = agentx("plan", trained, "call Gus", "--threads", 1)
    assert ran.status == 2 and "set TMPDIR" in ran.err


@pytest.mark.parametrize("mode", ["plain", "flash"])
def test_a_context_that_grows_keeps_its_kv(model, mode):
    tokens = np.random.default_rng(0).integers(10, 300, 700).tolist()
    grown = model.engine(1024, mode)
    for start in range(0, 600, 100):
        grown.feed(tokens[start : start + 100])
    roomy = model.engine(1024, mode)
    roomy.feed(tokens[:600])
    assert np.allclose(grown.feed(tokens[600:], [99]), roomy.feed(tokens[600:], [99]), atol=0.05)


PIECES = [
    *(bytes([byte]) for byte in range(256)),
    *(each.encode() for each in ("ab", " Ab", "B_c", "É", "éa", "中", 'c"')),
]


@given(st.text(st.sampled_from('abcABC _é中"\n'), max_size=12))
def test_the_index_has_each_token_that_copies_from_a_text_in_any_case(text):
    written = json.dumps(text, ensure_ascii=False).lower().replace("_", " ")
    found = {PIECES[token] for token in TokenIndex(PIECES).copying([text])}
    for piece in (b"ab", b" Ab", b"B_c", "éa".encode(), "中".encode()):
        assert (piece in found) == (piece.decode().lower().replace("_", " ") in written)
    assert found >= {*PIECES[:256], b'c"'}


def test_a_text_that_is_too_long_to_search_has_no_shortlist():
    assert TokenIndex(PIECES).copying(["ab" * 3000]) is None
