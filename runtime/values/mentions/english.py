"""This is the lexicon of English."""

from agentx.runtime.values.mentions.tokens import Language, meaning, numbered

_MONTHS = (
    "january/jan february/feb march/mar april/apr may june/jun july/jul august/aug september/sep/sept october/oct "
    "november/nov december/dec"
)
_SHORT_MONTHS = [name for forms in _MONTHS.split() for name in forms.split("/")[1:]]
_SMALL = (
    "zero/nought one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen"
)
_ORDINALS = (
    "third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth fourteenth fifteenth sixteenth "
    "seventeenth eighteenth nineteenth twentieth"
)
_WEEKDAYS = "monday/mon tuesday/tue/tues wednesday/wed thursday/thu/thur/thurs friday/fri saturday/sat sunday/sun"
_THEMSELVES = "a after ago and at before every from in later minus nights now of oh on past point second since the to"

ENGLISH = Language(
    numbered("number", _SMALL)
    | numbered("number", "twenty thirty forty fifty sixty seventy eighty ninety", 20, 10)
    | numbered("number", _ORDINALS, 3, then="th")
    | numbered("month", _MONTHS, 1)
    | numbered("weekday", _WEEKDAYS)
    | {f"{name} twenty second": f"{month} ordinal=22" for name, month in numbered("month", _MONTHS, 1).items()}
    | {f"{forms.partition('/')[0]}s": "vague" for forms in _WEEKDAYS.split()}
    | {f"{day} week": "vague" for day in ("today", "tomorrow", *numbered("weekday", _WEEKDAYS))}
    | {f"{name}'s": day for name, day in numbered("weekday", _WEEKDAYS).items()}
    | {f"{name}.": month for name, month in numbered("month", _MONTHS, 1).items() if name in _SHORT_MONTHS}
    | {word: word for word in _THEMSELVES.split()}
    | meaning(
        {
            "a": "an, another, an extra, a further, a whole, a full",
            "th": "st, nd, rd, th",
            "number=1 th": "first",
            "number=30 th": "thirtieth",
            "ordinal=22": "twenty second of, the twenty second",
            "number=2": "a couple, a couple of, couple of, a pair of, both, twice",
            "scale=12": "dozen",
            "scale=100": "hundred",
            "scale=1000": "thousand, k, grand",
            "scale=1000000": "million",
            "scale=1000000000": "billion",
            "fraction=1/2": "half",
            "fraction=1/4": "quarter, quarters",
            "and a fraction=1/2": "\u00bd",
            "minus": "negative",
            "below_zero": "below zero, degrees below zero",
            "more": "more, extra, additional, further, whole, full",
            "counted": "people, persons, guests, adults, children, kids",
            "money": "$, \u20ac, \u00a3, dollar, dollars, us dollars, bucks, euro, euros, pound, pounds, quid, francs",
            "cents=1/100": "cent, cents, pence",
            "unit=1/1000": "ms, millisecond, milliseconds",
            "unit=1": "s, sec, secs, seconds",
            "unit=60": "m, min, mins, minute, minutes, minute's",
            "unit=3600": "h, hr, hrs, hour, hours, hour's",
            "unit=86400": "day, days",
            "unit=604800": "week, weeks",
            "unit=1209600": "fortnight",
            "months=1": "month, months",
            "months=12": "year, years",
            "oclock": "o'clock, oclock, o clock",
            "period=0": "am, a.m., a.m",
            "period=12": "pm, p.m., p.m, p m",
            "daytime=0": "morning",
            "daytime=12": "afternoon",
            "daytime=13": "evening",
            "daytime=17": "night",
            "named_hour=12": "noon, midday",
            "named_hour=24": "midnight",
            "zone": "utc, gmt, cet, cest, bst, est, edt, cst, cdt, mst, mdt, pst, pdt, jst, eastern, pacific, "
            "et, pt, central time, mountain time",
            "day=0": "today, today's, later today",
            "day=0 daytime=0": "this morning",
            "day=0 daytime=12": "this afternoon",
            "day=0 daytime=13": "this evening",
            "day=0 daytime=17": "tonight, tonight's",
            "day=1": "tomorrow, tomorrow's, tmrw, tomorow",
            "day=-1": "yesterday, yesterday's",
            "day=-1 daytime=17": "last night",
            "shift=0": "this, this coming, coming",
            "shift=1": "next",
            "shift=-1": "last, this past, previous",
            "after that": "after that",
            "before that": "before that",
            "after_next=2": "after next",
            "edge=1": "start, beginning, first day",
            "edge=-1": "end, last day",
            "holiday=101": "new year's day, new years day",
            "holiday=214": "valentine's day, valentines day, valentine's",
            "holiday=1031": "halloween",
            "holiday=1224": "christmas eve",
            "holiday=1225": "christmas, christmas day, xmas",
            "holiday=1226": "boxing day",
            "holiday=1231": "new year's eve, new years eve",
            "vague": "weekend, easter, thanksgiving, good friday, black friday, following, someday, sometime, "
            "the week of, second to last, next to last, second last, weekdays, weekends",
            "to": "til, till",
            "until": "until, through",
            "from": "between",
            "every": "each, every other",
            "other": "about, around, by, due, for, is, it, me, my, please, set, what, with, you, i am, "
            "good morning, good evening, good night, one moment",
        }
    )
)
