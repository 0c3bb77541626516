import gzip
import json

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from agentx.artifacts.errors import InputError
from agentx.artifacts.references import dependencies
from agentx.datasets import demo
from agentx.datasets.files.json_records import json_records
from agentx.datasets.requests import read_requests
from agentx.datasets.workload import read_traces
from workloads import HOME_TOOLS, read_tools, trace

TRACES = [
    trace("light the café\u2028now", ("light_on", {"room": "café"})),
    trace("照明", ("light_on", {"room": "台所"})),
]
LINES = [json.dumps(each.to_json(), ensure_ascii=False) for each in TRACES]
CLEAN = "\n".join(LINES) + "\n"


@pytest.fixture
def read(tmp_path):
    def read_saved(data):
        (tmp_path / "traces.jsonl").write_bytes(data if isinstance(data, bytes) else data.encode())
        return read_traces([tmp_path / "traces.jsonl"], HOME_TOOLS)

    return read_saved


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN,
        CLEAN.rstrip(),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n  \n"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("utf-16-be"),
        gzip.compress(CLEAN.encode("utf-16")),
        b"".join(zstandard.compress(f"{line}\n".encode()) for line in LINES),
        json.dumps({"traces": [each.to_json() for each in TRACES]}),
        "".join(f"\ufeff{line}\n" for line in LINES),
        json.dumps([each.to_json() for each in TRACES], indent=2),
        CLEAN.replace('{"room": "café"}', json.dumps('{"room": "café"}')),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(read, saved):
    assert read(saved) == TRACES


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"request": "x", "calls": [', "not valid JSON"),
        ('{"query": "x"}', 'this one has "query"'),
        ('{"request": "x", "calls": {}}', '"calls" must be an array, not an object'),
        ('{"request": " ", "calls": []}', '"request" is empty'),
        ('{"request": "x", "request": "y", "calls": []}', "stands twice"),
        ('{"request": "\\ud800", "calls": []}', "surrogate"),
        ('{"request": "x", "calls": [], "n": NaN}', "not a finite number"),
        ('{"request": "x", "calls": [], "history": [{"role": "cat"}]}', '"role" must be one of'),
        pytest.param('{"a": ' + "[" * 100_000, "nested more than 64 deep", id="deep"),
        pytest.param(json.dumps({"request": "x" * 4_000_001}), "more than 4,000,000 characters", id="long"),
    ],
)
def test_a_bad_line_is_named_with_its_cause(read, line, cause):
    with pytest.raises(InputError) as error:
        read(f"{LINES[0]}\n\n{line}\n{LINES[1]}\n")
    assert "traces.jsonl, line 3: " in str(error.value) and cause in str(error.value)


@pytest.mark.parametrize("pack", [bytes, lambda data: gzip.compress(data + b"x" * 99, 0)[: -8 - 99]])
@pytest.mark.parametrize("kept", range(1, len(LINES[1].encode()), 7))
def test_a_log_that_is_cut_off_in_its_last_line_loses_only_that_line(read, warnings, pack, kept):
    assert read(pack(CLEAN.encode() + LINES[1].encode()[:kept])) == TRACES
    assert ["line 3" in warning and "skipped" in warning for warning in warnings()] == [True]


@given(st.integers(1, 40), st.sampled_from([CLEAN * 3, json.dumps([each.to_json() for each in TRACES * 3], indent=1)]))
def test_records_and_their_lines_do_not_depend_on_where_the_chunks_end(size, text):
    chunks = (text[at : at + size] for at in range(0, len(text), size))
    assert list(json_records("f", chunks)) == list(json_records("f", iter([text])))


def test_text_in_a_legacy_encoding_is_refused_at_its_line(read):
    with pytest.raises(InputError, match="line 2: not UTF-8"):
        read(f"{LINES[1]}\n".encode() + '{"request": "café", "calls": []}'.encode("latin-1"))


def test_a_trace_that_does_not_fit_is_skipped_aloud_and_a_file_of_them_is_an_error(read, warnings):
    stray = json.dumps(trace("x", ("fly", {})).to_json())
    assert read(CLEAN + stray) == TRACES
    assert "line 3: call 1 (fly): there is no tool of this name" in warnings()[0]
    with pytest.raises(InputError, match="none of the 1 traces"):
        read(stray)


@given(st.integers(0, len(CLEAN)), st.integers(0, 5), st.text('{}[]",:\\\n 0a', max_size=3))
def test_a_mangled_file_is_read_or_refused_with_its_name(read, at, cut, text):
    try:
        assert len(read(CLEAN[:at] + text + CLEAN[at + cut :])) <= len(TRACES)
    except InputError as error:
        assert "traces.jsonl" in str(error)


def test_each_bad_line_of_a_batch_spoils_only_itself(save):
    lines = ["note: not JSON", "42", '{"a": ' + "[" * 5000, '{"request": "x",', '{"request": "good"}']
    found = list(read_requests(save("batch.jsonl", "\n".join(lines))))
    assert [(bool(each.fault), each.text) for each in found] == [(True, None)] * 4 + [(False, "good")]


def test_tool_files_merge_unless_they_disagree(tmp_path):
    first, second = tmp_path / "a.json", tmp_path / "b.json"
    first.write_text('[{"name": "ping"}]')
    second.write_text('{"name": "ping"}\n{"name": "pong"}')
    assert [tool.name for tool in read_tools([first, second])] == ["ping", "pong"]
    second.write_text('[{"name": "ping", "description": "Other."}]')
    with pytest.raises(InputError, match=r"b\.json, line 1: .* defined differently at .*a\.json"):
        read_tools([first, second])


def test_the_demo_workload_is_valid_and_keeps_its_test_requests_apart(warnings):
    tools = read_tools([demo.TOOLS])
    train, test = read_traces([demo.TRAIN], tools), read_traces([demo.TEST], tools)
    assert warnings() == []
    assert {call.name for each in train for call in each.calls} == {tool.name for tool in tools}
    assert sum(any(dependencies(each.calls)) for each in train) > len(train) / 5
    assert {each.request.lower() for each in train}.isdisjoint(each.request.lower() for each in test)
