import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentx.artifacts.records import Call
from agentx.artifacts.references import Reference, decode, dependencies, encode


@pytest.mark.parametrize(
    ("native", "meaning"),
    [
        ("$2", Reference(2)),
        ("$2.items[0].id", Reference(2, ".items[0].id")),
        ("$3", "$3"),  # no such earlier call
        ("$0", "$0"),
        ("$2 off", "$2 off"),
        ("$$2", "$2"),
        ("$$$2 off", "$$2 off"),
        ("$$x", "$$x"),
    ],
)
def test_a_string_is_a_reference_only_to_an_earlier_call(native, meaning):
    assert decode({"deep": [native]}, earlier=2) == {"deep": [meaning]}


@given(st.text("$12.a[] ", max_size=6), st.integers(0, 3))
def test_text_stays_text_through_native_json(text, earlier):
    assert decode(encode([text], earlier), earlier) == [text]


def test_dependencies_are_found_at_any_depth():
    calls = [Call("a"), Call("b", {"x": "$$1"}), Call("c", {"x": [{"y": "$1.id"}], "z": "$2"})]
    assert dependencies(calls) == [set(), set(), {0, 1}]
