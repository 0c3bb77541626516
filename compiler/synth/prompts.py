"""Writes the prompt for an assignment. Each prompt stands alone, so that an answer depends on no other."""

from collections.abc import Sequence
from dataclasses import dataclass

from agentx.artifacts.records import Json, Tool, Trace, Turn, dump
from agentx.artifacts.schemas.structure import Signature
from agentx.compiler.data.comparison import tools_of
from agentx.compiler.synth import curriculum
from agentx.compiler.synth.curriculum import Assignment
from agentx.compiler.synth.patterns import NOW, line_of, needs_quotes
from agentx.runtime.prompt.descriptions import arguments_in_brief
from agentx.runtime.values.arguments import value_schemas

_MAX_DESCRIPTION = 1500  # characters
_MAX_SCHEMA = 8000
_MAX_BRIEF = 400  # of another tool's description, and of its arguments
_MAX_LISTED = 60  # other tools
_MAX_SEEDS = 60
_MAX_OWN_SEEDS = 25
_MAX_SEED = 1200  # characters
_MAX_WEAK = 12
_CHARACTERS_A_TOKEN = 3.6
_TOKENS_A_LINE = 35
_TOKENS_A_LIST = 110

_FORMAT = f"""\
You write training data for a very small model that turns a user's request into tool calls. It will know only what \
your lines show it. So they must be right, sound like real users, and differ from each other as much as real users do.

Answer in plain text, without comments, numbering or code fences, in the format of this example for a garden's tools:

## values
{{plant}} = roses | Japanese maple | basil | tomatoes by the shed
{{litres}} = 2 | 15 | half a -> 0.5 | twenty five -> 25
{{mode}} = drip | fine mist -> "mist"
{{day}} = tomorrow -> "2026-03-12" | Friday -> "2026-03-13" | the 2nd of April -> "2026-04-02"
{{minutes}} = 20 mins -> 20 | an hour and a half -> 90
## plain
give the {{plant}} {{litres}} litres {{day}} => water({{plant}}, {{litres}}, {{day}})
Could you do {{minutes}} of {{mode}} on the {{plant}}, no fertiliser? => water({{plant}}, {{minutes}}, {{mode}}, \
feed=false)
order {{litres}} litres of compost and one of sand => buy(goods=[{{"name": "compost", "litres": {{litres}}}}, \
{{"name": "sand", "litres": 1}}])
## indirect
back from holiday and the {{plant}} look parched => water({{plant}})
## several
water the {{plant}} {{day}}, same for the {{plant2}} => water({{plant}}, {{day}}); water(plant={{plant2}}, {{day}})
## reference
find out what the spiky one is and water it => find_plant(looks="spiky"); water(plant="$1.name")
## follow-up
do some watering {{day}} >> Which plant? >> the {{plant}} I guess => water({{plant}}, {{day}})
water the {{plant}} => water({{plant}}) >> Done. >> now the {{plant2}} => water(plant={{plant2}})
## missing
{{litres}} litres of water {{day}} please => water(plant=?, {{litres}}, {{day}})
## negation
it rained, so skip watering the {{plant}} => none

The format:
- A list of values has the words that a user says. Add `-> JSON` where the argument's value is not just those words.
- Each line is filled in once, with a random value for each slot. {{plant2}} is a second value of the list {{plant}}. \
Every value must fit every line that has its slot, so make several lists for an argument where that reads better.
- In a call, {{plant}} alone is short for plant={{plant}}. Other values are JSON, with slots at any depth. `?` is a \
required value that was not said. "$1.name" is a field of the first call's result, and $2 is the second's. `none` \
means no call.
- `>>` separates the turns of a conversation: user, assistant, user. The last one has the plan to be learnt. An \
earlier turn of the user may have the calls that were made for it.
- Write values straight into the line when they belong to another tool, when they are implied, or when the wording \
depends on them.

Right plans:
- A call has every argument that the conversation gives, and no other. Never fill in a default or a guess.
- A text is copied from the user's words letter for letter, without the words that only lead up to it, and without \
quotation marks around it. The exception is a tool that needs its text composed, as a query language does.
- {NOW} Where an argument has a format for dates or times, work them out from that. A bare weekday is the coming one, \
unless the request is about the past. "Next Friday" is the Friday of next week, and "tonight" is today. A date with a \
time is written 2026-03-12T15:30:00, unless the argument asks for another form.
- A request for what no tool does, a remark, or a wish that something not be done has no call.

Good lines:
- Picture who uses these tools, where, and on which days things go wrong. Use their vocabulary and their shorthand, \
with many other verbs and nouns than the tool's description has.
- Mix fragments of two or three words, commands, questions, polite sentences, dictated speech without punctuation, and \
long requests with a reason or a detail that is no argument (a name, a number or a day that must be ignored).
- Vary the order of the values, the first word, the capitals and the punctuation. No two lines may be nearly the same.
- Use each optional argument in about a third of the lines, in all combinations. Show true and false for a boolean, in \
many wordings. Show each choice of an enum by its name and in other words. Let arrays have one to four items.
- Give a list 20 to 30 values for a text, of all lengths and kinds, and 10 to 16 for a number, a date, a time or a \
duration, in digits and as people say them aloud. Put a text in quotation marks in some lines."""

_KINDS = {
    curriculum.PLAIN: "requests for {tool} alone",
    curriculum.INDIRECT: "requests for {tool} that state a need, a situation or a question in place of the action",
    curriculum.LOOK_ALIKE: (
        "requests at the border with {alike}, or with another tool that is easily taken for it. Let half be for "
        "{tool} in words typical of the other tool, and half the other way round. Each has one clear answer"
    ),
    curriculum.SEVERAL: (
        "requests for two or three calls, in the order that they are said. In half, call {tool} again for other "
        "values that one call cannot take together, with the rest said only once. In half, combine it, first or last, "
        "with {partners} or any other tool, often with a value that serves both"
    ),
    curriculum.REFERENCE: (
        "requests where {tool} takes a value from the result of an earlier call, or gives one to a later call, "
        "because users do not say such a value (an id, for example). Use only the fields that a description or a real "
        "request shows. If there are no such requests, write plain ones here"
    ),
    curriculum.FOLLOW_UP: (
        "conversations whose last turn is for {tool} and needs the earlier ones: a short answer to a question, a "
        "correction, a yes with a change or an addition, the same again with one other value, or a pronoun for a value "
        "from the user's or the assistant's words about any tool. In a few, the user gives up (none) or starts on "
        "something new. Keep the assistant's turns short, and give the earlier calls in a quarter of them"
    ),
    curriculum.MISSING: (
        "requests that clearly want {tool} and lack a required value, mostly just one. Take each required argument "
        "in turn. Let some have a vague word in the value's place"
    ),
    curriculum.NEGATION: (
        "requests that mention what {tool} does and want nothing done: refused, no longer needed, or only talked about"
    ),
    curriculum.UNSERVED: "requests that these users might well make{near}, and that none of the tools can serve",
    curriculum.SMALL_TALK: "greetings, thanks, remarks, hesitations and general questions, all without a call",
}
_ANGLES = (
    "Let many users be in a hurry, and type badly.",
    "Let many users be new to this, and lack the usual words.",
    "Let many users be experts, with jargon.",
    "Let many users dictate, and correct themselves.",
)


@dataclass(frozen=True)
class Weakness:
    """A weakness is a request that a bundle gets wrong, or gets right with little confidence."""

    trace: Trace
    got: Trace | None  # the wrong plan, if there is one


@dataclass(frozen=True)
class Prompt:
    assignment: Assignment
    messages: tuple[Turn, ...]

    @property
    def input_tokens(self) -> int:
        return round(sum(len(each.content.encode()) for each in self.messages) / _CHARACTERS_A_TOKEN)

    @property
    def output_tokens(self) -> int:
        tool = self.assignment.tool
        lines = self.assignment.lines
        return _TOKENS_A_LINE * lines + _TOKENS_A_LIST * min(lines, len(value_schemas(tool)) if tool else 0)


def write_prompt(
    assignment: Assignment, tools: Sequence[Tool], seeds: Sequence[Trace], weaknesses: Sequence[Weakness] = ()
) -> Prompt:
    tool = assignment.tool
    related = [each.name for each in (*assignment.look_alikes, *assignment.partners)]
    others = sorted((each for each in tools if each is not tool), key=lambda each: each.name not in related)
    sections = [
        _section(f"The assistant's {'other ' * bool(tool)}tools:", list(map(_in_brief, others[:_MAX_LISTED]))),
        _section("It also has:", [", ".join(each.name for each in others[_MAX_LISTED:])]),
        _section("The tool to write for:", [_in_full(tool)] if tool else []),
        _section(
            "Real requests, with their right plans. Write as these users do, in the same spelling and length, and "
            "label as these plans do, even where that goes against the rules above. Do not copy them. Brackets at the "
            "start hold the request's context. Give your lines one only if a plan depends on more of it than the time.",
            _seed_lines(tool, seeds),
        ),
        _section(
            "The small model is weak on the requests below. Let half of your lines teach what it has missed there, in "
            "other words and with other values, and show the cases on the other side of each border too.",
            _weak_lines(tool, weaknesses),
        ),
        _task(assignment, has_seeds=bool(seeds)),
    ]
    return Prompt(assignment, (Turn("system", _FORMAT), Turn("user", "\n\n".join(filter(None, sections)))))


def tool_of(trace: Trace) -> str:
    """Returns the name of the first tool that a trace wants, or nothing."""
    return tools_of(trace)[0]


def _section(title: str, lines: Sequence[str]) -> str:
    return "\n".join([title, *lines]) if any(lines) else ""


def _in_brief(tool: Tool) -> str:
    arguments = "; ".join(arguments_in_brief(tool)) or "none"
    return " ".join(f"- {tool.name}: {tool.description[:_MAX_BRIEF]} Arguments: {arguments[:_MAX_BRIEF]}".split())


def _in_full(tool: Tool) -> str:
    schema: Json = dump(Signature.of(tool).schema).decode()
    arguments = schema if len(schema) <= _MAX_SCHEMA else "; ".join(arguments_in_brief(tool))[:_MAX_SCHEMA]
    return f"{tool.name}: {dump(tool.description[:_MAX_DESCRIPTION]).decode()}\nArguments: {arguments}"


def _seed_lines(tool: Tool | None, seeds: Sequence[Trace]) -> list[str]:
    """Takes the tool's own seeds, and an even draw of the others for the users' style."""
    name = tool.name if tool else ""
    own = _spread([each for each in seeds if tool_of(each) == name], _MAX_OWN_SEEDS)
    others = _spread([each for each in seeds if tool_of(each) != name], _MAX_SEEDS - len(own))
    return [line for line in map(line_of, [*others, *own]) if len(line) <= _MAX_SEED]


def _spread(traces: Sequence[Trace], count: int) -> Sequence[Trace]:
    return traces if len(traces) <= count else [traces[at * len(traces) // count] for at in range(count)]


def _weak_lines(tool: Tool | None, weaknesses: Sequence[Weakness]) -> list[str]:
    name = tool.name if tool else ""
    lines = []
    for each in weaknesses:
        if tool_of(each.trace) == name or (tool and each.got and tool_of(each.got) == name):
            got = line_of(each.got).rpartition(" => ")[2] if each.got else ""
            lines.append(f"{line_of(each.trace)}\n  ({f'it planned {got}' if got else 'it was unsure'})")
    return [line for line in lines if len(line) <= 2 * _MAX_SEED][:_MAX_WEAK]


def _task(assignment: Assignment, *, has_seeds: bool) -> str:
    tool = assignment.tool
    names = {
        "tool": tool.name if tool else "",
        "alike": " and ".join(each.name for each in assignment.look_alikes),
        "partners": ", ".join(each.name for each in assignment.partners) or "itself",
        "near": f", close in subject to {tool.name}" if tool else "",
    }
    usual = "the language of the real requests" if has_seeds else "the language of the tools' descriptions"
    lists = ["## values: the lists that your lines use"] if tool and value_schemas(tool) else []
    kinds = [f"## {kind}: {count} {_KINDS[kind].format(**names)}." for kind, count in assignment.counts.items()]
    start = f"Write these sections, each under its bare heading. The users speak {assignment.language or usual}."
    if odd := next(filter(needs_quotes, Signature.of(tool).properties if tool else ()), None):
        start += f" Put an argument's name in quotation marks where it has other signs, as in {dump(odd).decode()}=1."
    if assignment.part:
        angle = _ANGLES[assignment.part % len(_ANGLES)]
        start += f" This is set {assignment.part + 1}, and the obvious wordings are taken. {angle}"
    return "\n".join([start, *lists, *kinds])
