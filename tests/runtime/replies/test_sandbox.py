import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentx.runtime.replies.templates import Template, TemplateError

VALUES = {"n": 12.0, "day": "2026-03-17", "none_": None, "result": {"items": [{"title": "a"}, {"title": "b"}]}}


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ("{{ n }} {{ (n / 5)|round(1) }} {{ n * 60 }} {{ 1 + 1 }}", "12 2.4 720 2"),
        ("{{ result.items|length }}: {{ result.items|join(' & ', attribute='title') }}", "2: a & b"),
        ("{% for e in result.items %}{{ e.title|upper }}{{ '.' if loop.last else ', ' }}{% endfor %}", "A, B."),
        ("{{ day|date('%d.%m.') }} {{ '15:30'|date('%I') }} {{ day[:4] }}", "17.03. 03 2026"),
        ("{{ none_|default('x') }}{% if none_ or result.x is defined %}!{% endif %}{{ 's' if n == 1 }}", "x"),
    ],
)
def test_what_a_template_can_do(source, text):
    assert Template(source).render(VALUES) == text


@given(st.text(max_size=200) | st.sampled_from(["{{ 7 * 7 }}", "{% for %}", "<b>&"]))
def test_a_value_stays_text(value):
    assert Template("[{{ value }}]").render({"value": value}) == f"[{value}]"


@pytest.mark.parametrize(
    "source",
    [
        "{{ day.upper() }}",
        "{{ range(9) }}",
        "{{ 9 ** 9 ** 9 }}",
        "{{ day ~ day }}",
        "{% set x = 1 %}",
        "{% include 'other' %}",
        "{% macro m() %}{% endmacro %}",
        "{% for x in result recursive %}{% endfor %}",
        "{{ day|center(999999999) }}",
        "{% if n %}{{ n is divisibleby 2 }}{% endif %}",
        "{{ n",
        "{{ " + "(" * 900 + "1" + ")" * 900 + " }}",
        "{% for a in n %}" * 40 + "{% endfor %}" * 40,
        "x" * 3000,
    ],
)
def test_syntax_that_could_do_harm_is_refused(source):
    with pytest.raises(TemplateError):
        Template(source)


@pytest.mark.parametrize(
    "source",
    [
        "{{ day.__class__ }}",
        "{{ day.upper }}",
        "{{ self }}",
        "{{ result.lacking }}",
        "{{ none_ }}",
        "{{ result }}",
        "{{ 'x' * 999999999999 }}",
        "{{ '%999999999d' % 1 }}",
        "{{ n / 0 }}",
        "{{ big|join(big) }}",
        "{% for a in big %}{{ a }}{% endfor %}",
        "{% for a in big %}{% for b in big %}{% for c in big %}{% endfor %}{% endfor %}{% endfor %}",
    ],
)
def test_a_template_that_does_not_fit_or_does_too_much_ends_soon(source):
    began = time.thread_time()
    with pytest.raises(TemplateError):
        Template(source).render(VALUES | {"big": "x" * 100_000})
    assert time.thread_time() - began < 1
