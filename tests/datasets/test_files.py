"""The kinds of file that records come in, and their limits."""

import csv
import gzip
import io
import json
import os

import pyarrow
import pyarrow.parquet
import pytest
import zstandard

from dialects import CHAT, LOGS, TOOLS, TRACES

WHOLE = {"tools": TOOLS, "traces": TRACES}


def table(rows, **settings):
    writer = csv.DictWriter(text := io.StringIO(), list(rows[0]), **settings)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


@pytest.mark.parametrize(
    "text",
    [
        table([{key: json.dumps(value, indent=1) for key, value in CHAT.items()}]),
        table([{key.title(): repr(value) for key, value in CHAT.items()}], delimiter="\t"),
        "\ufeffsep=;\r\nExport of May\r\n"
        + table([{k: json.dumps(v) for k, v in CHAT.items()}], delimiter=";")
        + ";\n",
    ],
)
@pytest.mark.parametrize("name", ["log.csv", "log"])
def test_csv_is_read_as_spreadsheets_and_pandas_save_it(checked, save, text, name):
    assert checked("--traces", save(name, text)) == WHOLE


def test_a_csv_row_is_named_by_its_first_line(agentx, save):
    rows = [{"request": "two\nlines", "calls": ""}, {"request": "x", "calls": '[{"name": "fly"}]'}]
    ran = agentx("check", "--tools", save("tools.json", TOOLS), "--traces", save("t.csv", table(rows)))
    assert "1 trace are ready" in ran.out and "t.csv, line 4: call 1 (fly)" in ran.err


@pytest.mark.parametrize("format", ["openai", "sharegpt"])
def test_parquet_loses_the_nulls_that_its_columns_add(checked, refused, save, tmp_path, format):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(LOGS[format]), path := tmp_path / "log.parquet")
    assert checked("--traces", path) == WHOLE
    assert "cut.parquet: not a whole Parquet file" in refused("--traces", save("cut.parquet", path.read_bytes()[:-9]))


def test_a_saved_data_set_gives_its_training_split(checked, tmp_path):
    from datasets import Dataset, DatasetDict

    rows = LOGS["sharegpt"]
    DatasetDict(test=Dataset.from_list(rows * 2), train=Dataset.from_list(rows)).save_to_disk(tmp_path / "set")
    assert checked("--traces", tmp_path / "set") == WHOLE


def test_a_named_data_set_is_loaded_with_its_split(checked, save, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # the library looks here before it asks the hub
    save("vets/chats/train.jsonl", *LOGS["sharegpt"] * 2)
    save("vets/chats/test.jsonl", *LOGS["sharegpt"])
    assert checked("--traces", "hf:vets/chats:test") == WHOLE
    assert checked("--traces", "hf:vets/chats")["traces"] == TRACES * 2


def test_a_data_set_out_of_reach_is_an_error_with_its_name(refused):
    assert "hf:nobody/nothing:train: the data set cannot be read" in refused("--traces", "hf:nobody/nothing:train")
    assert "hf:owner/name" in refused("--traces", "hf:nothing")


def test_a_folder_is_read_in_order_with_its_tools_and_runs_nothing(agentx, save, tmp_path):
    save("logs/a/1.jsonl.gz", gzip.compress(json.dumps(TRACES[0]).encode()))
    save("logs/b.jsonl.zst", zstandard.compress(json.dumps(TRACES[1]).encode()))
    save("logs/tools.json", TOOLS)
    save("logs/info.json", {"rows": 2})
    save("logs/.hidden.json", "{")
    save("logs/mcp.json", {"mcpServers": {"a": {"command": "touch", "args": [str(tmp_path / "ran")]}}})
    save("logs/code.py", f"open({str(tmp_path / 'ran')!r}, 'w')")
    ran = agentx("check", "--json", "--tools", tmp_path / "logs", "--traces", tmp_path / "logs")
    assert json.loads(ran.out) == WHOLE and "info.json, line 1" in ran.err and not (tmp_path / "ran").exists()


ALIASES = "a0: &a0 [ha, ha]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.json", lambda: "[" * 100_000, "nested more than 64 deep"),
        ("t.yaml", lambda: "a: " + "[" * 100, "nested more than 64 deep"),
        ("t.yaml", lambda: ALIASES, "with its aliases"),
        ("t.yaml", lambda: "a: 1\nb: [\n", "line 3: not valid YAML"),
        ("t.json", lambda: '{\n "tools": [\n  {"name": "a",}\n ]\n}', "line 3: not valid JSON"),
        ("t.json", lambda: json.dumps(TOOLS, indent=1)[:-30], "ends in the middle"),
        ("t.json", lambda: json.dumps([{"name": "a", "description": "x" * 4_000_000}]), "4,000,000 characters"),
        ("t.json", lambda: json.dumps([{"name": f"t{n}"} for n in range(2001)]), "2,000 tools"),
        ("t.gz", lambda: gzip.compress(b" " * 10_000_000) * 300, "64,000,000 characters"),
        ("t.gz", lambda: gzip.compress(b"[]")[:10] + b"\xff" * 20, "cannot be unpacked"),
        ("t.xlsx", lambda: b"PK\x03\x04", "ZIP file"),
    ],
)
def test_what_is_broken_or_past_a_limit_is_refused_by_name(refused, save, name, content, cause):
    error = refused("--tools", save(name, content()))
    assert name in error and cause in error


def test_a_file_past_the_limit_is_not_read(refused, save):
    os.truncate(path := save("t.json"), 2_000_000_001)
    assert "limit of 2 GB" in refused("--tools", path)
