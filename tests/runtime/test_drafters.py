import json
from datetime import datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentx.artifacts.bundle.manifest import Grounding
from agentx.artifacts.records import Request, Tool, Turn
from agentx.runtime.decoding.drafts import blend
from agentx.runtime.decoding.drafts.copies import CopyDrafter
from agentx.runtime.decoding.drafts.states import StateIndex
from agentx.runtime.decoding.drafts.suffixes import SuffixDrafter, suffix_index
from agentx.runtime.decoding.drafts.trigrams import TrigramDrafter
from agentx.runtime.decoding.drafts.values import ValueDrafter
from agentx.runtime.grammar.aliases import WORDS, word_aliases
from agentx.runtime.grammar.notation import Notation
from agentx.runtime.grammar.tokens import END
from agentx.runtime.values.evidence import Evidence
from agentx.runtime.values.marks import by_tool
from agentx.runtime.values.sources import Sources

PLANS = st.lists(st.lists(st.integers(0, 3), max_size=9), min_size=1, max_size=5)


def favourite(drafter, output):
    proposals = drafter.propose(output)
    return max(proposals, key=proposals.get, default=None)


def drafted(drafter, tokenizer, written):
    output = tokenizer.text(written)
    while len(output) < 80 and (token := favourite(drafter, output)) is not None:
        output.append(token)
    return b"".join(tokenizer.pieces[token] for token in output).decode()


def test_trigrams_draft_the_commonest_continuation_and_nothing_on_a_miss():
    drafter = TrigramDrafter([1, 2, 3, 9, 1, 2, 3, 9, 1, 2, 4, 9, 1], stops={9})
    assert [favourite(drafter, output) for output in ([], [2], [2, 3], [5, 6])] == [2, 3, END, None]


def test_the_suffix_index_follows_the_nearest_trace_and_the_longest_match():
    index = suffix_index([[1, 2, 3], [1, 2, 4], [7, 8, 2, 5]])
    assert favourite(SuffixDrafter(index, np.array([1.0, 0, 0])), [1, 2]) == 3
    assert favourite(SuffixDrafter(index, np.array([0, 1.0, 0])), [1, 2]) == 4
    assert [favourite(SuffixDrafter(index, np.zeros(3)), each) for each in ([], [6, 8, 2], [3], [6])] == [
        1,
        5,
        END,
        None,
    ]


@given(PLANS, st.lists(st.integers(0, 4), min_size=1, max_size=9))
def test_the_suffix_index_proposes_only_what_followed_the_last_token(plans, output):
    proposals = SuffixDrafter(suffix_index(plans), np.zeros(len(plans))).propose(output)
    followers = {[*plan, END][at + 1] for plan in plans for at, token in enumerate(plan) if token == output[-1]}
    assert set(proposals) <= followers and bool(proposals) == bool(followers) and sum(proposals.values()) <= 1


@pytest.mark.parametrize(
    ("written", "wanted"),
    [
        ('note "the tr', 'note "the train is late"'),
        ('note ["Zo', 'note ["Zoë",'),
        ('city "san R', 'city "san Rafael"'),
        ('play "Rain', 'play "Rain, and more rain!"'),
        ('tag "blue_', 'tag "blue_sky_day"'),
        ('buy ["tea", "', 'buy ["tea", "milk'),
        ('go 1\nlight "hall"\ngo 2\nlight "h', 'go 1\nlight "hall"\ngo 2\nlight "h'),
    ],
)
def test_a_value_is_copied_from_the_request_to_the_end_of_its_clause(model, written, wanted):
    said = "In San Rafael we play 'Rain, and more rain!' on a blue sky day. Tea, milk. Tell Zoë, Bo: the train is late"
    assert drafted(CopyDrafter(Request(said), model.tokenizer), model.tokenizer, written).startswith(wanted)


@pytest.mark.parametrize(
    ("written", "wanted"),
    [
        ('book day="', 'book day="next Tuesday"'),
        ('book seats="', 'book seats="window"'),
        ('book name="', 'book name="M'),
        ("book guests=", "book guests=4"),
        ("book rooms=[", "book rooms=[12, 305]"),
    ],
)
def test_an_argument_is_drafted_from_what_the_conversation_says_of_its_kind(model, written, wanted):
    properties = {
        "name": {"type": "string"},
        "day": {"type": "string"},
        "guests": {"type": "integer"},
        "seats": {"enum": ["aisle", "window"]},
        "rooms": {"type": "array", "items": {"type": "integer"}},
    }
    tools = [Tool("book", "Books a table.", {"type": "object", "properties": properties})]
    kinds = {"name": "text", "day": "date", "guests": "number", "seats": "choice"}
    groundings = by_tool(Grounding("book", (key,), kind) for key, kind in kinds.items())
    history = (Turn("user", "It is for Marit, next Tuesday at a window"), Turn("assistant", "For how many?"))
    request = Request("four, in rooms 12 and 305", history)
    evidence = Evidence({"book": tools[0]}, groundings, Sources.of(request, datetime(2026, 3, 2)))
    drafter = ValueDrafter(evidence, {}, request.text, Notation(WORDS, word_aliases(tools), tools), model.tokenizer)
    assert drafted(drafter, model.tokenizer, written).startswith(wanted)


@given(st.text(st.sampled_from("ab A_,.'\"\\\né中1"), max_size=20), st.integers(0, 20), st.integers(0, 20))
def test_copies_are_probabilities_wherever_a_value_is_cut(model, said, start, end):
    written = json.dumps(said[start:end], ensure_ascii=False)[:-1]
    output = model.tokenizer.text(f"note [{written}")
    for size in range(len(output) + 1):
        probs = CopyDrafter(Request(said), model.tokenizer).propose(output[:size]).values()
        assert sum(probs) < 1 and all(prob >= 0 for prob in probs)


def test_hidden_states_find_a_like_key_that_led_to_the_same_token_and_the_oldest_are_forgotten():
    keys, index = np.eye(4, dtype=np.float16), StateIndex(None, 4)
    index.remember([5, 6, 7, END], keys)
    assert index.continuations(keys[0], 5)[0] == (1, [6, 7, END, *[END] * 22])
    assert index.continuations(keys[1], 5) == index.continuations(keys[0], 6) == []
    index.remember([8] * 5000, np.zeros((5000, 4), np.float16))
    assert index.continuations(keys[0], 5) == []


def test_stored_rates_keep_the_rows_of_bundle_version_1(monkeypatch):
    stored = np.zeros((5, 9, 2), np.float32)
    stored[:, :, 1] = np.arange(5)[:, None] * 0.8
    monkeypatch.setattr(blend, "SOURCES", ("new", *reversed(blend.SOURCES)))
    rates = blend.Rates({"rates": stored})
    sources = ["new", "prior", "suffix", "copy", "hidden", "trigram"]
    assert [rates.calibrate(source, 0.5) for source in sources] == pytest.approx([0.5, 0.5, 0.6, 0.7, 0.8, 0.9])
    assert (rates.arrays()["rates"] == stored).all()
