"""The format of a teacher's answers."""

from dataclasses import replace
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentx.artifacts.errors import InputError
from agentx.artifacts.records import Call, Missing, Trace, Turn
from agentx.compiler.synth import prompts
from agentx.compiler.synth.patterns import NOW, Filler, line_of, read_answer
from workloads import tool, trace

ITEM = {"type": "object", "properties": {"dish": {"type": "string"}, "count": {"type": "integer"}}}
TOOLS = [
    tool("order", table={"type": "integer"}, items={"type": "array", "items": ITEM}),
    tool("bar.call-out", **{"the code": {"type": "string"}, "table": {"type": "integer"}}),
]
LISTS = '{table} = 12\n{dish} = fried rice\n{count} = half a dozen -> 6\n{code} = 007\n{hot} = piping -> "hot"\n'


def filled(line, lists=LISTS):
    answer = read_answer(lists + line)
    [pattern] = answer.patterns
    return replace(Filler(answer.lists, TOOLS, Random(0)).fill(pattern), context="")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (
            '{count} {dish} to {table} => order({table}, items=[{"dish": {dish}, {count}}])',
            trace(
                "half a dozen fried rice to 12", ("order", {"table": 12, "items": [{"dish": "fried rice", "count": 6}]})
            ),
        ),
        (
            '- shout {code} => bar.call-out("the code"={code}); order(table="$1.table", items=[], rush=True)',
            trace(
                "shout 007",
                ("bar.call-out", {"the code": "007"}),
                ("order", {"table": "$1.table", "items": [], "rush": True}),
            ),
        ),
        (
            'say (a) {hot} => order(note="so {hot}; (yes)", {hot})',
            trace("say (a) piping", ("order", {"note": "so piping; (yes)", "hot": "hot"})),
        ),
        ("3. skip the {dish} => None", Trace("skip the fried rice")),
        (
            "feed {table} => order({table}, items=?)",
            Trace("feed 12", missing=Missing("order", ("items",)), given={"table": 12}),
        ),
        (
            "serve {table} => order({table}) >> Done. >> again => order({table})",
            Trace(
                "again",
                (Call("order", {"table": 12}),),
                (Turn("user", "serve 12"), Turn("assistant", "Done.", (Call("order", {"table": 12}),))),
            ),
        ),
    ],
)
def test_a_line_becomes_a_trace_with_values_of_the_arguments_types(line, expected):
    assert filled(line) == expected


def test_a_second_value_differs_from_the_first_and_every_value_is_used():
    answer = read_answer("{table} = 1 | 2 | 3 | one -> 1\n{table} and {table2} => order({table}); order({table2})")
    filler = Filler(answer.lists, TOOLS, Random(0))
    pairs = [[call.arguments["table"] for call in filler.fill(answer.patterns[0]).calls] for _ in range(20)]
    assert all(first != second for first, second in pairs) and {each for pair in pairs for each in pair} == {1, 2, 3}


@pytest.mark.parametrize("line", ["serve {chair} => order(table={chair})", "serve them => order({table})"])
def test_a_slot_needs_a_list_and_must_be_said(line):
    with pytest.raises(InputError):
        filled(line)


def test_a_bad_line_costs_that_line_and_a_cut_off_answer_its_last():
    text = "```\na => order(table=1)\nb => order(table=\nc >> d => none\ne =>\nf => order(table=2)"
    assert [each.text for each in read_answer(text).patterns] == ["a", "f"]
    cut = read_answer(text, is_cut_off=True)
    assert ([each.text for each in cut.patterns], cut.unreadable) == (["a"], 4)


def test_the_example_in_the_prompt_can_be_read_in_whole():
    example = prompts._FORMAT[prompts._FORMAT.index("## values") : prompts._FORMAT.index("The format:")]
    answer = read_answer(example)
    traces = list(map(Filler(answer.lists, [], Random(0)).fill, answer.patterns))
    assert len(traces) == example.count("\n") - example.count("\n##") - len(answer.lists) - 2 and not answer.unreadable


_WORDS = st.text("abcé 北\"'(),;?$\\", min_size=1, max_size=8).map(lambda text: " ".join(f"x{text}x".split()))
_VALUES = st.recursive(
    st.one_of(_WORDS, st.integers(), st.booleans(), st.none()),
    lambda inner: st.one_of(st.lists(inner, max_size=3), st.dictionaries(_WORDS, inner, max_size=3)),
    max_leaves=6,
)
_CALLS = st.lists(
    st.builds(Call, st.just("order"), st.dictionaries(st.sampled_from(["a", "b-c"]), _VALUES)), max_size=3
)


@given(_WORDS, _CALLS)
def test_a_trace_that_is_shown_to_the_teacher_reads_back_as_itself(request, calls):
    shown = Trace(request, tuple(calls), context=NOW)
    assert filled(line_of(shown), lists="") == replace(shown, context="")


@given(st.lists(st.sampled_from([*'{}[]()"=?,;|\\\n', "=>", " >> ", "->", "{a}", "{a} = ", "order(", "1", "b", "## "])))
def test_any_answer_gives_traces_or_is_refused_line_by_line(parts):
    answer = read_answer("".join(parts))
    for pattern in answer.patterns:
        try:
            assert Filler(answer.lists, TOOLS, Random(0)).fill(pattern).request
        except InputError as error:
            assert "list" in str(error) or "does not say" in str(error)
