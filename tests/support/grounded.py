"""Tools and traces with each kind of grounding."""

from agentx.artifacts.records import Call, Trace
from agentx.compiler.data.grounding.learning import learn_groundings
from workloads import tool

CLOCK = "Today is Wednesday, 2026-03-11. The time is 10:15."
TEXT = {"type": "string"}
DAY = {"type": "string", "format": "date"}
LINE = {"type": "object", "properties": {"what": TEXT, "price": {"type": "number"}}, "required": ["what", "price"]}
TOOLS = [
    tool("visit", day={"type": "string", "format": "date"}, at=TEXT, required=["day"]),
    tool("meet", start={"type": "string", "format": "date-time"}),
    tool("timer", minutes={"type": "integer", "maximum": 600}),
    tool("spend", lines={"type": "array", "items": LINE}),
    tool("open", path=TEXT),
    tool("zone", name=TEXT),
    tool("worked", day=TEXT),
]


def said(request, name, /, **arguments):
    return Trace(request, (Call(name, arguments),), context=CLOCK)


TRACES = [
    *(said(f"visit on the {day}th", "visit", day=f"2026-03-{day}") for day in range(12, 18)),
    said("visit tomorrow at 2 pm", "visit", day="2026-03-12", at="14:00"),
    said("visit on Friday at 16:30", "visit", day="2026-03-13", at="16:30"),
    said("meet tomorrow at noon", "meet", start="2026-03-12T12:00:00"),
    said("meet on Monday at 9 am", "meet", start="2026-03-16T09:00:00"),
    *(said(f"timer for {count} minutes", "timer", minutes=count) for count in range(5, 45, 5)),
    said("timer for two hours", "timer", minutes=120),
    *(said(f"spent {n}.5 on tea", "spend", lines=[{"what": "tea", "price": n + 0.5}]) for n in range(4)),
    *(said(f"open {path} now", "open", path=path) for path in ("a.txt", "notes/b.md", "plan", "C:\\c.doc", "d e")),
    *(said(f"time in {city}", "zone", name=f"Europe/{city}") for city in ("Oslo", "Rome", "Riga")),
    said("I worked on Monday", "worked", day="09.03.2026"),
    said("I worked on Friday", "worked", day="06.03.2026"),
]
GROUNDINGS = learn_groundings(TOOLS, TRACES)
