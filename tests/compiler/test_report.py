import re

import pytest

import workloads
from agentx.compiler import build

PARTS = ["Co-occurrence and clusters", "Prefix tree", "Coverage against budget", "Accuracy by tool"]


@pytest.mark.parametrize("kind", ["bundle", "rebuilt"])
def test_the_page_has_its_four_parts_and_needs_no_other_file(agentx, request, kind, tmp_path):
    assert agentx("inspect", request.getfixturevalue(kind), "--report", tmp_path / "page.html").status == 0
    page = (tmp_path / "page.html").read_text()
    assert re.findall("<h2>(.*)</h2>", page) == PARTS and not re.search(r"<script|<link|src=|href=|Cyrus", page)
    assert "light_on with set_heat: 12 of 30" in page and "Instructions and tools" in page and "held back" in page
    heights = [float(point.split(",")[1]) for point in re.search('points="(.*?)"', page)[1].split()]
    assert heights == sorted(heights, reverse=True) and heights[0] > heights[-1]


def test_test_traces_give_each_tools_accuracy(agentx, spliced, tests_file, tmp_path):
    agentx("inspect", spliced, "--report", tmp_path / "page.html", "--traces", tests_file)
    assert '<td>set_heat<td class="number">1 of 2' in (tmp_path / "page.html").read_text()


def test_a_tools_name_stays_text_also_without_traces(agentx, gguf, tmp_path):
    out = build(**workloads.write(tmp_path, [workloads.tool("<img src=x>")]), model=gguf, out=tmp_path / "out")
    assert agentx("inspect", out, "--report", tmp_path / "page.html").status == 0
    assert "&lt;img" in (page := (tmp_path / "page.html").read_text()) and "<img" not in page
    assert "writes .html" in agentx("inspect", out, "--report", tmp_path / "tools.json").err
