"""One conversation and its tools, as other programs would save them."""

import json


def _schema(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


FIND = {"name": "find_vet", "description": "Find a vet.", "parameters": _schema(town={"type": "string"})}
BOOK = {"name": "book_visit", "description": "Book a visit.", "parameters": _schema(vet_id={"type": "integer"})}
TOOLS = [FIND, BOOK]
REQUEST, ANSWER, THANKS, WELCOME = "Book a vet in Tromsø", "Booked for noon.", "Thanks", "Any time."
STEPS = [("find_vet", {"town": "Tromsø"}, {"vets": [{"id": 71}]}), ("book_visit", {"vet_id": 71}, "noon")]
TRACES = [
    {
        "request": REQUEST,
        "calls": [
            {"name": "find_vet", "arguments": {"town": "Tromsø"}, "result": {"vets": [{"id": 71}]}},
            {"name": "book_visit", "arguments": {"vet_id": "$1.vets[0].id"}, "result": "noon"},
        ],
        "answer": ANSWER,
    },
    {
        "request": THANKS,
        "calls": [],
        "history": [
            {"role": "user", "content": REQUEST},
            {"role": "tool", "content": '{"vets":[{"id":71}]}'},
            {"role": "tool", "content": "noon"},
            {"role": "assistant", "content": ANSWER},
        ],
        "answer": WELCOME,
    },
]
OPENAI_TOOLS = [{"type": "function", "function": tool} for tool in TOOLS]


def with_schema_under(key):
    return [{"name": tool["name"], "description": tool["description"], key: tool["parameters"]} for tool in TOOLS]


def _text(result):
    return result if isinstance(result, str) else json.dumps(result, separators=(",", ":"))


def _said(role, text):
    return {"role": role, "content": text}


def _talk(step, said=_said):
    """`step` gives the messages of a call and its result."""
    steps = [
        each for n, (name, given, result) in enumerate(STEPS) for each in step(f"c{n}", name, given, _text(result))
    ]
    closing = [said("assistant", ANSWER), said("user", THANKS), said("assistant", WELCOME)]
    return [said("user", REQUEST), *steps, *closing]


def _openai(number, name, given, result):
    call = {"id": number, "type": "function", "function": {"name": name, "arguments": json.dumps(given)}}
    return [_said("assistant", None) | {"tool_calls": [call]}, _said("tool", result) | {"tool_call_id": number}]


def _legacy(_, name, given, result):
    call = {"name": name, "arguments": json.dumps(given)}
    return [{"role": "assistant", "function_call": call}, _said("function", result) | {"name": name}]


def _responses(number, name, given, result):
    call = {"type": "function_call", "call_id": number, "name": name, "arguments": json.dumps(given)}
    return [{"type": "reasoning"}, call, {"type": "function_call_output", "call_id": number, "output": result}]


def _anthropic(number, name, given, result):
    use = [{"type": "thinking", "thinking": "Hm."}, {"type": "tool_use", "id": number, "name": name, "input": given}]
    answer = {"type": "tool_result", "tool_use_id": number, "content": [{"type": "text", "text": result}]}
    return [_said("assistant", use), _said("user", [answer])]


def _shared(role, text):
    return {"from": {"user": "human", "assistant": "gpt"}.get(role, role), "value": text}


def _sharegpt(_, name, given, result):
    return [_shared("function_call", json.dumps({"name": name, "arguments": given})), _shared("observation", result)]


def _hermes(_, name, given, result):
    call, answer = json.dumps({"name": name, "arguments": given}), json.dumps({"name": name, "content": result})
    tagged = f"<think>A <tool_call> is due.</think><tool_call>\n{call}\n</tool_call>"
    return [_shared("assistant", tagged), _shared("tool", f"<tool_response>\n{answer}\n</tool_response>")]


def _part(role, text):
    return {"role": role, "parts": [{"type": "text", "content": text}]}


def _otel(number, name, given, result):
    call = {"type": "tool_call", "id": number, "name": name, "arguments": given}
    answer = {"type": "tool_call_response", "id": number, "response": result}
    return [{"role": "assistant", "parts": [call]}, {"role": "tool", "parts": [answer]}]


def _exchanges(messages):
    """What each request to the model held, and its reply."""
    return [(messages[:at], message) for at, message in enumerate(messages) if message["role"] == "assistant"]


def _span(attributes):
    listed = [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()]
    return {"traceId": "ab", "spanId": "cd", "name": "chat", "attributes": listed}


def _flat(value, key):
    if not isinstance(value, dict | list) or key.endswith("parameters"):
        return {} if value is None else {key: _text(value)}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {k: v for name, item in items for k, v in _flat(item, f"{key}.{name}".removesuffix(".function")).items()}


MESSAGES = _talk(_openai)
CHAT = {"messages": MESSAGES, "tools": OPENAI_TOOLS}
_PROMPT = "Tools stand in <tools></tools> tags.\n<tools>\n" + "\n".join(map(json.dumps, OPENAI_TOOLS)) + "\n</tools>"
_TAGGED = [_shared("system", _PROMPT + "\nCall one as <tool_call>{...}</tool_call>"), *_talk(_hermes, _shared)]
_LABELS = {"human": "USER", "gpt": "ASSISTANT", "system": "SYSTEM", "tool": "TOOL"}
_SPANS = [
    _span(
        {
            "gen_ai.input.messages": json.dumps(given),
            "gen_ai.output.messages": json.dumps([said]),
            "gen_ai.tool.definitions": json.dumps(OPENAI_TOOLS),
        }
    )
    for given, said in _exchanges(_talk(_otel, _part))
]
_FLAT_SPANS = [
    _span(_flat(given, "gen_ai.prompt") | _flat([said], "gen_ai.completion") | _flat(TOOLS, "llm.request.functions"))
    for given, said in _exchanges(MESSAGES)
]

# The records of a file, by its format.
LOGS = {
    "openai": [CHAT],
    "openai, legacy": [{"messages": _talk(_legacy), "functions": TOOLS}],
    "openai, responses": [{"input": _talk(_responses), "tools": [tool | {"type": "function"} for tool in TOOLS]}],
    "openai, exchanges": [
        {"request": {"messages": given, "tools": OPENAI_TOOLS}, "response": {"choices": [{"message": said}]}}
        for given, said in _exchanges(MESSAGES)
    ],
    "anthropic": [{"system": "Be brief.", "messages": _talk(_anthropic), "tools": with_schema_under("input_schema")}],
    "sharegpt": [{"conversations": _talk(_sharegpt, _shared), "tools": json.dumps(TOOLS)}],
    "hermes": [{"conversations": _TAGGED}],
    "hermes, one string": [{"text": "\n".join(f"{_LABELS[each['from']]}: {each['value']}" for each in _TAGGED)}],
    "otel": [{"resourceSpans": [{"scopeSpans": [{"spans": [_span({"http.route": "/"}), *_SPANS[::-1]]}]}]}],
    "otel, flattened": [{"batches": [{"instrumentationLibrarySpans": [{"spans": [span]}]}]} for span in _FLAT_SPANS],
}
