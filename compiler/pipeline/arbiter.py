"""The arbiter's part of a bundle is its prompts and the KV of their prefixes.

Its examples are about no tool of the bundle. A small model would pass a trace's results off as today's.
"""

from msgspec import structs

from agentx.artifacts.bundle.manifest import ArbiterCase, ArbiterPrompts, Blob, Template
from agentx.compiler.kv_cache.writer import KVChunk, KVWriter
from agentx.runtime.agent.arbiter.prompts import ArbiterPrompt
from agentx.runtime.engines.base import Tokenizer

_TAG = "<call>"
_RETRY = "temporary"  # asked whether to try again, a small model always says yes
_GIVE_UP = "permanent"
_SYSTEM = "You are a helpful assistant."

_ACTED = (
    ("lock door (shed)\nmute (radio)", "I locked the shed and muted the radio."),
    ("look up (plumber)\nsend text (the key is...)", "I sent the text to the plumber."),
    ("add alarm (Monday, hour 6)", "I added the alarm."),
    ("switch fan (attic, off)", "I turned the attic fan off."),
    ("find list (garden)\nextend list (twine)\nstart dishwasher", "I extended the list and started the dishwasher."),
    ("place order (compost, bags 2, Friday)", "I placed the order."),
)
_FOUND = (
    (
        "Is the bakery open now?\nopening hours (bakery): opens: 7:00, closes: 15:00, open: false",
        "No, it is open from 7:00 to 15:00.",
    ),
    (
        "which parcels are coming this week\n"
        "list parcels (this week): id: p7, item: boots, day: Monday; id: p9, item: lamp, day: Friday",
        "The boots come on Monday, and the lamp on Friday.",
    ),
    ("Renew my bus pass.\nrenew pass: error: busy, try again", f"The service was busy, so I will try again: {_TAG}"),
    ("call me a taxi\nbook taxi: Error: account is closed", "That failed, because the account is closed."),
    (
        "What is the price of the blue kettle?\nget product (blue kettle): id: 31, colour: blue, price: 24 euros",
        "The price is 24 euros.",
    ),
    (
        "read me the last voicemail\nget voicemail: id: v2, from: garage, text: your car is ready",
        "It says: your car is ready.",
    ),
    (
        "I need to fly to Oslo, and what is a krone worth?\n"
        "find flight (Oslo): 2 hours by way of Bergen\nexchange rate (krone): 0.09 euros",
        "It takes 2 hours by way of Bergen. A krone is worth 0.09 euros.",
    ),
)
_FAILED = (
    ("ring the florist\nlook up (florist): error: there is no entry named florist", _GIVE_UP),
    ("Renew my bus pass.\nrenew pass: error: the service is busy, try again", _RETRY),
    ("open the vault\nunlock (vault): error: permission denied", _GIVE_UP),
    ("track my first parcel\ntrack parcel: error: $1.id is not in the result, which has items", _RETRY),
    ("play the sea shanties\nfind album (sea shanties): error: not found", _GIVE_UP),
    ("what is a krone worth\nexchange rate (krone): error: temporary network failure", _RETRY),
    ("where is my blue bike\nfind item (blue bike): error: no item matches blue bike", _GIVE_UP),
)
_UNSERVED = (
    ("Water the roses.", "Sorry, I have no tool for that."),
    ("What is the capital of Peru?", "Lima."),
    ("Can you buy me a cinema ticket?", "Sorry, I have no tool for that."),
    ("thanks, that's all", "You are welcome."),
    ("how many steps did I walk today", "Sorry, I have no tool for that."),
    ("switch the channel", "Sorry, I have no tool for that."),
)


def format_arbiter(instructions: str, chat: Template, terse: Template) -> ArbiterPrompts:
    acted = "These tool calls have been made. Say in one short sentence what they did."
    found = "Each request is followed by tool calls and their results. Answer briefly from the results alone."
    failed = f"Each error is {_RETRY} or {_GIVE_UP}. Say which."
    unserved = "No tool fits these requests, so you can do nothing but talk. Be brief."
    more = f"If a tool must still be called, end with {_TAG}"
    return ArbiterPrompts(
        system=instructions or _SYSTEM,
        template=chat,
        tag=_TAG,
        verdicts=(_RETRY, _GIVE_UP),
        kv=None,
        cases={
            "acted": ArbiterCase(acted, _ACTED, terse, None),
            "found": ArbiterCase(f"{found} {more}", _FOUND, terse, None),
            "failed": ArbiterCase(failed, _FAILED, terse, None),
            "unserved": ArbiterCase(unserved, _UNSERVED, chat, None),
        },
        answers=(),
    )


def prefix_lengths(prompts: ArbiterPrompts, tokenizer: Tokenizer) -> list[int]:
    cases = (None, *prompts.cases.values())
    return [len(ArbiterPrompt(prompts, case, tokenizer).path[-1].tokens) for case in cases]


def store_arbiter_kv(prompts: ArbiterPrompts, writer: KVWriter, tokenizer: Tokenizer) -> ArbiterPrompts:
    def store(case: ArbiterCase | None) -> Blob:
        return writer.store(KVChunk.at(ArbiterPrompt(prompts, case, tokenizer).path))

    cases = {name: structs.replace(case, kv=store(case)) for name, case in prompts.cases.items()}
    return structs.replace(prompts, kv=store(None), cases=cases)
