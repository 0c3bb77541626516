import pytest
from hypothesis import given
from hypothesis import strategies as st

import workloads
from agentx.artifacts.errors import InputError, UnlistedError
from agentx.artifacts.records import Call, Request
from agentx.runtime import load
from agentx.runtime.grammar.allowed_values import AllowedValues
from agentx.runtime.grammar.value_constraints import ValueConstraints
from agentx.runtime.replies.questions import ask_for_listed
from agentx.runtime.replies.wording import Wording

NAMES = ["Ann", "Ann Marie", "Mary Jane", "Zoë", "O'Neil", "小明", "Gus", "Søren", "Mum ❤️", 101]
VALUES = {"find_person.name": NAMES, "room": {"light.den_1": ["den"], "Attic": []}, "degrees": [18, 21]}
TEXT = "This home is on Canal Street, and its people like it warm. " * 5


def question_of(error):
    return ask_for_listed(error.key, error.value, error.suggested, Wording("en"))


@pytest.fixture
def constraints(planner):
    def make(request, values=VALUES):
        allowed_values = AllowedValues(values, workloads.HOME_TOOLS)
        return ValueConstraints(
            allowed_values,
            Request(request),
            "Gus lives here.",
            planner.session.renderer.notation,
            planner.session.model.tokenizer,
        )

    return make


@pytest.mark.parametrize(
    ("asked", "written", "meant"),
    [
        ("call ann", "ann", "Ann"),
        ("call Ann Marie", "Ann", "Ann Marie"),
        ("call mary jane now", "mary", "Mary Jane"),
        ("call Soren Friday", "Soren", "Søren"),
        ("call mum", "mum", "Mum ❤️"),
        ("call 101", "101", "101"),
        ("call Zoe", "Zoe", "Zoë"),
        ("ring o\u2019neil", "o\u2019neil", "O'Neil"),
        ("call Gus's mobile", "Gus's", "Gus"),
        ("给小明打电话", "小明", "小明"),
    ],
)
def test_an_allowed_value_is_written_as_its_list_has_it(constraints, asked, written, meant):
    assert constraints(asked).settle(Call("find_person", {"name": written}), 0).arguments == {"name": meant}


@pytest.mark.parametrize(
    ("asked", "written", "question"),
    [
        ("call Anne", "Anne", 'I do not know the name "Anne". Did you mean Ann?'),
        ("call Zed about Ann", "Zed", 'I do not know the name "Zed"'),
        ("call Mary", "Mary", 'I do not know the name "Mary"'),
        ("call Zed", "Gus", 'I cannot tell which name you mean. Is it "Gus"?'),
        ("call Joanne", "Ann", "cannot tell"),
        *(
            (f"call {name}", "Ann", "cannot tell")
            for name in ("Ann-Sophie", "Ann\u2013Lee", "D'Ann", "Ann Lee", "Ann 2")
        ),
    ],
)
def test_any_other_is_reported_and_never_swapped(constraints, asked, written, question):
    with pytest.raises(UnlistedError) as raised:
        constraints(asked).settle(Call("find_person", {"name": written}), 0)
    assert question in question_of(raised.value)


@given(
    st.lists(st.text("abAé -'", min_size=1, max_size=5).filter(str.strip), max_size=5),
    st.text("abAé -'", max_size=9),
)
def test_a_normalised_value_is_always_allowed(planner, names, written):
    allowed_values = AllowedValues({"name": names}, workloads.HOME_TOOLS)
    constraints = ValueConstraints(
        allowed_values,
        Request(f"call {written}"),
        "",
        planner.session.renderer.notation,
        planner.session.model.tokenizer,
    )
    try:
        settled = constraints.settle(Call("find_person", {"name": written}), 0).arguments["name"]
    except UnlistedError as error:
        assert question_of(error).endswith("?")
    else:
        assert settled in names


def test_decoding_is_constrained_to_mentioned_values_and_the_requests_words(constraints, planner):
    constrained = constraints("ring zoe or Zed")
    tokens = planner.session.model.tokenizer.text
    for value, admitted in [('Zoë"', True), ('Zed"', True), ("Mary", False), ("Bob", False)]:
        assert constrained.admits(b'heat 18\nperson "', value.encode()) == admitted
    assert constrained.admits(b'dial "', b"Bob")
    matcher = planner.toolsets.own.grammar.start(0, [constrained.admits])
    for token in tokens('person "'):
        matcher.take(token)
    assert matcher.allows(tokens("Z")[0]) and not matcher.allows(tokens("B")[0])
    assert list(constrained.propose(matcher.tokens)) == tokens("Zoë")[:1]


def test_an_agent_uses_its_lists(bundle):
    house = workloads.House()
    with load(bundle, threads=1, values=VALUES | {"number": ["Ann's phone"]}) as agent:
        assert agent.plan("switch on the den light").calls == [Call("light_on", {"room": "light.den_1"})]
        with pytest.raises(UnlistedError, match="19"):
            agent.plan("set the heat to 19")
        unsure = agent.run("call Zed", house.tools)
        assert unsure.outcome == "unsure" and '"Zed"' in unsure.answer
        assert "is not on the list" in agent.run("call Gus", house.tools).answer and not house.done


@pytest.mark.parametrize("kind", ["bundle", "spliced"])
def test_the_text_is_computed_once_and_kept_across_restarts(request, kind, tmp_path, monkeypatch, model):
    folder = request.getfixturevalue(kind)
    monkeypatch.setenv("AGENTX_CACHE", str(tmp_path))
    stamps = []
    for _ in range(2):
        with load(folder, threads=1, context=TEXT) as agent:
            agent.plan("set the heat to 19")
            plan = agent.plan("call Gus", context="It is noon.")
        assert TEXT.strip() in plan.loaded_prompt and plan.prefilled_prompt.startswith("It is noon.\ncall Gus")
        assert plan.calls[0] == Call("find_person", {"name": "Gus"})
        stamps.append([(path, path.stat().st_ino) for path in (tmp_path / "kv").iterdir()])
    assert len(stamps[0]) == 1 and stamps[0] == stamps[1]


@pytest.mark.parametrize(
    ("facts", "error"),
    [
        ({"values": {"rooms": ["den"]}}, 'Is it "room"'),
        ({"values": {"room": "den"}}, "must be a list"),
        ({"values": {"room": [["den"]]}}, "is not a number or a text"),
        ({"values": {"room": list(range(100_001))}}, "the limit"),
        ({"context": "word " * 9000}, "Shorten it"),
    ],
)
def test_bad_facts_are_refused(bundle, facts, error):
    with pytest.raises(InputError, match=error):
        load(bundle, threads=1, **facts)
