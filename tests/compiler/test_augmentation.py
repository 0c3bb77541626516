"""New traces from old ones, and the traces that are held back from all that."""

import re
from collections import Counter
from random import Random

from hypothesis import given
from hypothesis import strategies as st

import workloads
from agentx.artifacts.records import Call, Trace, Turn
from agentx.artifacts.schemas.validation import CallChecker
from agentx.compiler.data.corpus import Corpus
from agentx.compiler.train.adapter.samples import Samples
from agentx.compiler.train.augmentation.insertion import Insertion
from agentx.compiler.train.augmentation.substitution import Substitution
from workloads import tool, trace

ORDER = tool("order", dish={"type": "string", "maxLength": 9}, count={"type": "integer", "minimum": 1, "maximum": 50})
SEND = tool("send", to={"type": "string"}, note={"type": "string"})
DISHES = st.sampled_from(["tea", "green tea", "Pie", "7up", "crème", "a.b", "c\\1", "(x)", "$9", "面"])
ORDERS = st.lists(st.tuples(DISHES, st.integers(1, 50)), min_size=2, max_size=8)


def ordering(dish, count):
    """The dish is named only in an earlier turn, and the second call refers to the first."""
    history = (Turn("user", f"is there {dish} ?"), Turn("assistant", "Yes.", (Call("send", {"to": dish}, [dish]),)))
    calls = (Call("order", {"dish": dish, "count": count}), Call("send", {"to": "$1.id", "note": "thanks"}))
    return Trace(f"bring {count} of those", calls, history)


@given(ORDERS, st.integers())
def test_substitution_changes_a_value_alike_in_the_text_and_the_calls(orders, seed):
    traces = [ordering(*each) for each in orders]
    substitution = Substitution([ORDER, SEND], traces)
    random = Random(seed)
    for old in traces:
        new = substitution.apply(old, 1.0, random)
        assert CallChecker([ORDER, SEND]).fault(new.calls) is None
        assert new == ordering(**new.calls[0].arguments)


def test_substitution_gives_a_trace_the_values_of_others_and_keeps_references():
    substitution = Substitution(workloads.HOME_TOOLS, workloads.HOME_TRACES)
    [old] = [each for each in workloads.HOME_TRACES if each.request == "call Ada"]
    made = [substitution.apply(old, 1.0, Random(seed)) for seed in range(30)]
    assert len({each.request for each in made}) > 3
    assert all(each.calls[1] == old.calls[1] for each in made)
    assert substitution.apply(old, 0.0, Random(0)) == old


def test_substitution_leaves_an_equal_value_that_the_text_does_not_say():
    others = [trace(f"{n} pies", ("order", {"dish": "pie", "count": n})) for n in range(2, 9)]
    old = trace("1 pie and a tea", ("order", {"dish": "pie", "count": 1}), ("order", {"dish": "tea", "count": 1}))
    substitution = Substitution([ORDER], [*others, old])
    for seed in range(20):
        new = substitution.apply(old, 1.0, Random(seed))
        assert [call.arguments["count"] for call in new.calls] == [int(re.match(r"\d+", new.request)[0]), 1]


def test_substitution_leaves_a_number_that_is_also_said_in_words():
    others = [trace(f"{n} pies", ("order", {"dish": "pie", "count": n})) for n in range(3, 9)]
    old = Trace("yes, 2 pies", (Call("order", {"dish": "pie", "count": 2}),), (Turn("user", "two pies"),))
    substitution = Substitution([ORDER], [*others, old])
    assert {substitution.apply(old, 1.0, Random(seed)).calls[0].arguments["count"] for seed in range(20)} == {2}


def test_substitution_tells_a_price_from_a_reference():
    def paying(price, written):
        first = ("order", {"dish": "pie", "count": 2})
        return trace(f"say {price} then", first, ("send", {"to": "$1", "note": written}))

    traces = [paying("$1", "$$1"), paying("ten", "ten")]
    substitution = Substitution([ORDER, SEND], traces)
    for old in traces:
        made = [substitution.apply(old, 1.0, Random(seed)) for seed in range(10)]
        assert all(each in traces for each in made) and any(each != old for each in made)


TEXT = {"type": "string"}
TRAVEL = [
    tool("weather", city=TEXT, required=[]),
    tool("clock", city=TEXT, required=[]),
    tool("flag", city={"enum": ["Bern"]}, required=[]),
]
FORECASTS = [trace(f"the forecast in {city}", ("weather", {"city": city})) for city in ("Oslo", "Rome", "Riga", "Graz")]


def inserted(old, others=FORECASTS):
    insertion = Insertion(TRAVEL, [*others, old])
    made = (insertion.apply(old, Random(seed)) for seed in range(100))
    return [new for new in made if new != old]


def test_insertion_gives_a_tool_an_argument_that_only_another_tools_traces_have():
    made = inserted(trace("what time is it?", ("clock", {})))
    assert len({each.request for each in made}) == len(FORECASTS)
    assert all(each.request == f"what time is it in {each.calls[0].arguments['city']}?" for each in made)


def test_insertion_escapes_text_that_looks_like_a_reference():
    made = inserted(trace("the time", ("clock", {})), [trace("rain in $$1", ("weather", {"city": "$$$1"}))])
    assert made and all(each == trace("the time $$1", ("clock", {"city": "$$$1"})) for each in made)


def test_insertion_leaves_a_trace_that_it_could_make_wrong():
    assert not inserted(trace("show the flag", ("flag", {})))
    assert not inserted(trace("the time and the weather", ("clock", {}), ("weather", {})))
    assert not inserted(Trace("yes", (Call("clock", {}),), (Turn("assistant", "The time?"),)))
    assert not inserted(trace("the time, as in Oslo", ("clock", {})), FORECASTS[:1])


def test_a_description_asks_for_its_tool_and_most_often_for_one_without_traces(planner):
    session = planner.session
    traces = workloads.HOME_TRACES
    samples = Samples(workloads.HOME_TOOLS, traces, session.renderer, stop=2)
    epochs = (samples.epoch(dict(enumerate(traces)), Random(seed)) for seed in range(10))
    heads = (each.completion for epoch in epochs for each in epoch if each.completion[-1] != 2)
    texts = Counter(map(session.vocabulary.text, heads))
    assert texts.most_common(1)[0][0] == session.renderer.notation.head("feed_fish")


def test_paraphrases_are_held_back_together_and_a_common_plan_is_not():
    wordings = ("rain in {}?", "is {} sunny", "forecast for {}")
    traces = [trace(each.format(f"c{n}"), ("weather", {"city": f"c{n}"})) for each in wordings for n in range(100)]
    traces += [trace(f"rain at home on day {n}", ("weather", {"city": "home"})) for n in range(100)]
    held = Counter(each.calls[0].arguments["city"] for each in Corpus.of(TRAVEL, traces, trained=True).held)
    assert 0 < held.pop("home") < 50
    assert set(held.values()) == {len(wordings)}
