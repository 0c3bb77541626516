"""These model-written words and patterns are for made-up traces. They are about no particular tool.

In a pattern, a name in braces stands for one of the language's `parts`, or for a text that the caller gives.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from random import Random

from agentx.compiler.train.augmentation.spoken_numbers import cardinal

Patterns = Sequence[str]


@dataclass(frozen=True, kw_only=True)
class Phrasebook:
    space: str = " "  # between words
    parts: Mapping[str, Patterns]
    marks: Mapping[str, Patterns]  # by the kind of grounding
    leads: Mapping[str, Patterns]  # likewise: a {value} as a phrase of a request, with its {key}
    function_words: frozenset[str]  # that go with the value behind them
    units: frozenset[str]  # that go with the number before them
    politeness: Patterns  # around a {request}
    conjunctions: Patterns  # of a {first} and a {second} request
    last_item: Patterns  # that stands before the last item of a list
    negations: Patterns  # of an imperative {request}
    reminders: Patterns  # that look like a negation and are none
    retractions: Patterns  # of any {request}
    questions: Patterns  # for a {key}
    answers: Patterns  # with a {value}
    withdrawals: Patterns
    agreements: Patterns  # to a proposal, with one more {value}
    corrections: Patterns  # with a new {value}
    acknowledgements: Patterns  # that may repeat the {values}


def _of(text: str) -> list[str]:
    return text.split("|")


def _numbers(*numbers: int) -> list[str]:
    return list(map(str, numbers))


def fill(pattern: str, language: str, random: Random, **texts: str) -> str:
    """Fills a pattern. The given texts stay as they are, whatever braces they hold."""

    def part(name: re.Match[str]) -> str:
        if name[1] in texts:
            return texts[name[1]]
        return fill(random.choice(PHRASEBOOKS[language].parts[name[1]]), language, random)

    return re.sub(r"\{(\w+)\}", part, pattern)


_FIGURES = {
    "hour": _numbers(*range(1, 13)),
    "clock": [f"{hour}:{minute}" for hour in range(6, 23) for minute in ("00", "15", "30", "45", "20")],
    "short_clock": [f"{hour}:{minute}" for hour in range(1, 13) for minute in ("15", "30", "45", "10")],
    "day": _numbers(*range(1, 29)),
    "few": _numbers(2, 3, 4, 5),
    "many": _numbers(5, 8, 10, 12, 15, 20, 25, 30, 40, 45, 50, 90),
    "iso": [f"2027-{month:02}-{day:02}" for month in range(1, 13) for day in (3, 14, 27)],
}
_ENGLISH = Phrasebook(
    parts=_FIGURES
    | {
        "weekday": _of("Monday|Tuesday|Wednesday|Thursday|Friday|Saturday|Sunday|monday|friday|saturday"),
        "month": _of("January|Feb|March|April|May|June|July|August|September|October|Nov|December"),
        "nth": _of("1st|2nd|3rd|5th|9th|12th|14th|18th|21st|22nd|25th|28th|first|fourth|tenth|twentieth"),
        "said_hour": list(map(cardinal, range(1, 13))),
        "said_few": list(map(cardinal, range(2, 6))),
        "said_many": list(map(cardinal, (5, 7, 10, 12, 15, 20, 25, 35, 40, 45, 90))),
        "period": _of("am|pm| am| pm| pm"),
        "date": _of(
            "today|tonight|tomorrow|tomorrow|yesterday|{weekday}|{weekday}|next {weekday}|this {weekday}"
            "|last {weekday}"
            "|{month} {day}|{month} {nth}|the {nth} of {month}|{day} {month}|the {nth}|the day after tomorrow"
            "|{iso}|in {few} days|in {said_few} weeks|a week from today|{weekday} next week"
            "|the end of the month|Christmas Eve"
        ),
        "time": _of(
            "{hour}{period}|{hour}{period}|{clock}|{clock}|{short_clock}{period}|{short_clock}|noon|{said_hour} o'clock"
            "|half past {said_hour}|quarter to {said_hour}|quarter past {said_hour}|{said_hour} thirty|{hour}"
            "|{said_hour} in the morning|{said_hour} in the evening|ten to {said_hour}|{said_hour} fifteen pm"
        ),
    },
    marks={
        "date": ["{date}"],
        "time": ["{time}"],
        "date-time": _of("{date} at {time}|{date} at {time}|{time} {date}|{time} on {date}|{date} {time}|{time}"),
        "duration": _of(
            "{many} minutes|{many} minutes|{said_many} minutes|{many} min|{many} mins|{few} hours|{said_few} hours"
            "|an hour|half an hour|an hour and a half|a quarter of an hour|{said_few} and a half hours|1.5 hours"
            "|{few} hours and {many} minutes|three quarters of an hour|{many} seconds|{few} days|a week|{many} minute"
        ),
    },
    leads={
        "date": _of("{value}|{value}|on {value}|for {value}|{key} {value}"),
        "time": _of("at {value}|at {value}|for {value}"),
        "date-time": _of("{value}|{value}|for {value}"),
        "duration": _of("for {value}|for {value}|{value}|by {value}"),
        "number": _of("{key} {value}|{value} {key}|for {value}|to {value}|{value}"),
        "text": _of('{value}|for {value}|"{value}"|{key} {value}|{key} "{value}"|{key}: {value}'),
        "choice": _of("{value}|{value} {key}|{key} {value}|a {value}|as {value}|{value}s"),
        "true": _of("{key}|{key}|with {key}|it's {key}|{key} please"),
        "false": _of("no {key}|without {key}|not {key}|non-{key}"),
    },
    function_words=frozenset(
        _of("a|an|the|to|for|from|at|on|in|by|with|of|as|into|about|under|called|named|saying|that|is|my|until|up")
    ),
    units=frozenset(_of("%|percent|people|degrees|dollars|euros|pounds|nights|days|minutes|times")),
    politeness=_of(
        "please {request}|{request} please|can you {request}|could you {request}?|I need to {request}|ok, {request}"
        "|I'd like to {request}|hey, {request}|{request}, thanks|{request} for me|go ahead and {request}"
        "|would you {request} when you get a sec|quick one, {request}|{request}, if that's ok"
    ),
    conjunctions=_of(
        "{first} and {second}|{first} and {second}|{first}, and {second}|{first}, then {second}"
        "|{first} and then {second}|{first} then {second}|{first}. {second}"
        "|{first}. Also {second}|{first}, {second}|{first} and also {second}|{first}; {second}|{first}, plus {second}"
    ),
    last_item=_of(" and | and |, |, and | plus "),
    negations=_of(
        "don't {request}|Don't {request}|do not {request}|please don't {request}|no need to {request}"
        "|you don't have to {request}|don't {request} after all|I don't want you to {request}|don't {request} yet"
        "|there's no need to {request}|Do not {request}|better not {request}|actually, don't {request}"
    ),
    reminders=_of("don't forget to {request}|do not forget to {request}|don't let me forget to {request}"),
    retractions=_of("{request}... no wait, forget it|{request}, actually never mind|{request}. No, scrap that"),
    questions=_of("Which {key}?|What {key}?|What is the {key}?|Sure. Which {key} do you mean?|And the {key}?"),
    answers=_of("{value}|{value}|{value}|{value} please|it's {value}|make it {value}|oh, {value}|let's say {value}"),
    withdrawals=_of("never mind|forget it|actually, don't bother|I'll do it later|no, leave it|not sure yet, hold off"),
    agreements=_of("yes, {value}|yes but {value}|sure, and {value}|ok, make it {value}|go ahead, {value}|only {value}"),
    corrections=_of(
        "try {value}|what if it's {value}|same again, {value}|no no, {value}|wrong one, it should be {value}|"
        "no, {value}|no I meant {value}|make it {value}|actually {value}|and {value}?|what about {value}"
        "|same for {value}|sorry, {value}|{value} instead|make that {value}|{value} too|now {value}"
    ),
    acknowledgements=_of("Done.|OK: {values}.|Done, {values}.|Here it is for {values}.|{values}. Shall I go ahead?"),
)
_GERMAN = Phrasebook(
    parts=_FIGURES
    | {
        "weekday": _of("Montag|Dienstag|Mittwoch|Donnerstag|Freitag|Samstag|Sonntag"),
        "month": _of("Januar|März|April|Mai|Juli|September|Oktober|Dezember"),
        "said_hour": _of("zwei|drei|vier|fünf|sechs|sieben|acht|neun|zehn|elf"),
        "date": _of("heute|morgen|übermorgen|gestern|{weekday}|nächsten {weekday}|{day}. {month}|in {few} Tagen|{iso}"),
        "time": _of("{hour} Uhr|{clock} Uhr|{clock}|halb {said_hour}|viertel nach {said_hour}|{said_hour} Uhr abends"),
    },
    marks={
        "date": ["{date}"],
        "time": ["{time}"],
        "date-time": _of("{date} um {time}|{time}"),
        "duration": _of("{many} Minuten|{few} Stunden|eine Stunde|eine halbe Stunde|{many} Sekunden|{few} Tage"),
    },
    leads={
        "date": _of("{value}|am {value}|für {value}"),
        "time": ["um {value}"],
        "date-time": _of("{value}|für {value}"),
        "duration": _of("für {value}|{value}"),
        "number": _of("{value}|auf {value}|für {value}"),
        "text": _of('{value}|"{value}"|für {value}'),
        "choice": ["{value}"],
        "true": ["mit {key}"],
        "false": ["ohne {key}"],
    },
    function_words=frozenset(_of("der|die|das|den|dem|ein|eine|einen|auf|für|um|am|im|in|an|von|mit|zu|zum|zur|bis")),
    units=frozenset(_of("%|prozent|personen|grad|euro|minuten")),
    politeness=_of("bitte {request}|{request} bitte|{request}, danke"),
    conjunctions=_of("{first} und {second}|{first} und dann {second}|{first}, außerdem {second}|{first}, {second}"),
    last_item=_of(" und |, "),
    negations=_of("bitte nicht {request}|auf keinen Fall {request}"),
    reminders=["nicht vergessen: {request}"],
    retractions=_of("{request}, nein, doch nicht|{request}, ach, vergiss es"),
    questions=_of("Was fehlt: {key}?|Und {key}?"),
    answers=_of("{value}|{value} bitte"),
    withdrawals=_of("vergiss es|lass mal|doch nicht"),
    agreements=_of("ja, aber {value}|ja, {value}"),
    corrections=_of("nein, {value}|ich meinte {value}|und {value}?|lieber {value}"),
    acknowledgements=_of("Erledigt.|Gut: {values}."),
)
_CHINESE = Phrasebook(
    space="",
    parts=_FIGURES
    | {
        "weekday": _of("一|二|三|四|五|六|日"),
        "said_hour": _of("两|三|四|五|六|七|八|九|十"),
        "date": _of("今天|明天|后天|昨天|周{weekday}|下周{weekday}|{hour}月{day}日|{few}天后"),
        "time": _of("{said_hour}点|{said_hour}点半|{hour}点|{clock}"),
    },
    marks={
        "date": ["{date}"],
        "time": ["{time}"],
        "date-time": _of("{date}{time}|{date}下午{time}|{time}"),
        "duration": _of("{many}分钟|{few}小时|半小时|十分钟|{many}秒|{few}天"),
    },
    leads=dict.fromkeys(("date", "time", "date-time", "duration", "number", "text", "choice"), ("{value}",))
    | {"true": ["要{key}"], "false": ["不要{key}"]},
    function_words=frozenset("的为到在给成至"),
    units=frozenset("%度个人元块"),
    politeness=_of("请{request}|帮我{request}|{request}吧"),
    conjunctions=_of("{first}\uff0c然后{second}|{first}\uff0c再{second}|{first}并且{second}|{first}\uff0c{second}"),
    last_item=_of("和|\u3001"),
    negations=_of("不要{request}|别{request}|不用{request}"),
    reminders=["别忘了{request}"],
    retractions=["{request}\uff0c算了\uff0c不用了"],
    questions=["请问{key}是什么\uff1f"],
    answers=_of("{value}|{value}吧"),
    withdrawals=_of("算了|不用了"),
    agreements=["好\uff0c{value}"],
    corrections=_of("不对\uff0c{value}|改成{value}|那{value}呢"),
    acknowledgements=_of("好的。|好的\uff0c{values}。"),
)
PHRASEBOOKS = {"en": _ENGLISH, "de": _GERMAN, "zh": _CHINESE}

NAMES = _of(
    "Aiko|Amara|Anton|Beatriz|Bilal|Bronwen|Caleb|Chidi|Clara|Dagny|Darius|Delphine|Eamon|Elif|Esther|Farah|Fergus"
    "|Gideon|Gwen|Hamid|Hannah|Ines|Ivo|Jamal|Joanna|Kenji|Kirsten|Lars|Leila|Mabel|Marco|Meera|Nils|Noemi|Olu|Owen"
    "|Paloma|Piotr|Quinn|Rafael|Ruth|Sanjay|Sofia|Tariq|Tess|Uma|Viktor|Wanda|Wei|Ximena|Yusuf|Zara|Abbott|Brennan"
    "|Castillo|Dubois|Eriksen|Fischer|Gallagher|Hoang|Iyer|Jansen|Kowalski|Lindqvist|Mbeki|Nakamura|Oyelaran|Pereira"
    "|Rahman|Schulz|Thornton|Varga|Whitfield|Yilmaz|Zhou|Falcon|Horizon|Lantern|Summit|Northgate|Bluebird|Granite"
)
THINGS = _of(
    "rye bread|batteries|tax return|garden hose|team lunch|piano lesson|spare keys|annual review|parking permit|jazz"
    "|olive oil|floor plan|birthday gift|yoga|printer ink|flight details|budget|onboarding|roof repair|library books"
    "|dog food|insurance|site visit|cover letter|light bulbs|recipes|warranty|school play|design|rain sounds|lemons"
    "|renew passport|fix the gate|call the bank|order toner|pick up the parcel|pay the gas bill|water the plants"
    "|back up the laptop|send the draft|book a haircut|take out the bins|sign the lease|update the website|stretch"
    "|check the oven|return the ladder|buy stamps|clean the windows|prepare slides|charge the camera|feed the cat"
)
SENTENCES = _of(
    "the meeting has moved upstairs|I will be home by dinner|your parcel has arrived|we are out of paper"
    "|the gate code has changed|thanks for the lovely evening|please call me when you land|the draft looks good to me"
    "|the spare key is under the mat|can we talk later|I left the folder on your desk|the train is running late"
    "|we should order more chairs|the plumber comes at noon|happy birthday from all of us|see you at the station"
    "|the blue cable goes in port 2|dinner is ready|let me know what you think|the price includes delivery"
    "|I can't make it today|your order is on its way|the window in the hall is open|all done here|sounds good"
    "|the new version is online|remember to bring the tickets|the car needs new tyres|sorry for the delay"
    "|ask about the deposit next time|the lift is out of order|they prefer the green one|we start in 10 minutes"
)
ASIDES = _of(
    "before I forget|sorry to bother you|it's been a long day|they just rang|I nearly missed this|one more thing"
    "|plans have changed|she asked me a minute ago|we talked about it earlier|no rush|I'm on my way out|good news"
    "|it's getting busy here|he seems a bit annoyed|same as usual|while I remember|things are finally calm|right"
    "|my hands are full|they were very nice about it|I promised I would|that's all for now|oh dear|you're a star"
    "|it's pouring outside|the others have gone home|I can't find my glasses|what a morning|this one matters|lovely"
    "|somebody mentioned it at lunch|it keeps slipping my mind|they're waiting|I think that's right|I'm exhausted"
    "|the last one went well|everyone is here now|it was their idea|we're almost finished|I'm off to bed|hang on"
)
OTHER_WORDS = _of(
    "get|put|give|let|make|have|take|bring|pop|stick|grab|sort|pull|run|pass|shoot|drop|fire|line|dig|try|want|need"
    "|just|really|quickly|again|still|maybe|already|actually|over|down|out|off|back|through|along|around|ahead|here"
    "|their|our|his|her|your|this|that|those|some|another|new|little|quick|usual|whole|nice|proper|next|other|both"
    "|thing|stuff|bit|job|side|way|place|folks|lady|chap|team|lot|says|wants|asked|got|likes|would|should|going|being"
)
