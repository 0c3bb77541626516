"""This is the lexicon of German."""

from agentx.runtime.values.mentions.tokens import Language, meaning, numbered

_SMALL = (
    "null eins zwei/zwo drei vier fünf sechs sieben acht neun zehn elf zwölf dreizehn vierzehn fünfzehn sechzehn "
    "siebzehn achtzehn neunzehn"
)
_TENS = "zwanzig dreißig/dreissig vierzig fünfzig sechzig siebzig achtzig neunzig"
_MONTHS = (
    "januar/jänner/jan februar/feb märz april/apr mai juni juli august/aug september/sep/sept oktober/okt "
    "november/nov dezember/dez"
)
_SHORT_MONTHS = ("jan", "feb", "apr", "aug", "sep", "sept", "okt", "nov", "dez")
_WEEKDAYS = "montag dienstag mittwoch donnerstag freitag samstag/sonnabend sonntag"


def _inflected(stem: str) -> str:
    return ", ".join(stem + ending for ending in ("e", "en", "er", "es", "em"))


GERMAN = Language(
    numbered("number", _SMALL)
    | numbered("number", _TENS, 20, 10)
    | numbered("month", _MONTHS, 1)
    | numbered("weekday", _WEEKDAYS)
    | {f"{name}s": "vague" for name in numbered("weekday", _WEEKDAYS)}
    | {f"{name}.": month for name, month in numbered("month", _MONTHS, 1).items() if name in _SHORT_MONTHS}
    | meaning(
        {
            "a": f"ein, {_inflected('ein')}, ne",
            "th": f"{_inflected('t')}, {_inflected('st')}",
            "number=1 th": _inflected("erst"),
            "number=3 th": _inflected("dritt"),
            "number=7 th": _inflected("siebt"),
            "number=8 th": _inflected("acht"),
            "number=3/2": "anderthalb, eineinhalb",
            "number=2": "beide, zweimal",
            "and a fraction=1/2": "einhalb",
            "scale=12": "dutzend",
            "scale=100": "hundert",
            "scale=1000": "tausend",
            "scale=1000000": "million, millionen, mio",
            "scale=1000000000": "milliarde, milliarden",
            "fraction=1/2": f"{_inflected('halb')}, hälfte",
            "fraction=1/4": "viertel",
            "half_to": "halb",
            "point": "komma",
            "minus": "minus",
            "below_zero": "unter null, grad unter null",
            "more": f"{_inflected('weiter')}, {_inflected('zusätzlich')}, ganze, volle",
            "counted": "personen, leute, gäste, erwachsene, kinder",
            "nights": "nächte, nächten, übernachtung, übernachtungen",
            "money": "$, \u20ac, euro, dollar, franken",
            "cents=1/100": "cent, rappen",
            "unit=1": "s, sek, sekunde, sekunden",
            "unit=60": "min, min., minute, minuten",
            "unit=3600": "h, std, std., stunde, stunden",
            "unit=86400": "tag, tage, tagen",
            "unit=604800": "woche, wochen",
            "months=1": "monat, monate, monaten, monats",
            "months=12": "jahr, jahre, jahren, jahres",
            "oclock": "uhr",
            "period=0": "früh, morgens, am morgen, am frühen morgen, vormittag, vormittags",
            "period=10": "mittags, mittag um",
            "period=12": "nachmittag, nachmittags",
            "period=13": "abend, abends",
            "period=17": "nacht, nachts",
            "named_hour=12": "mittag",
            "named_hour=24": "mitternacht",
            "zone": "utc, gmt, mez, mesz",
            "day=0": "heute",
            "day=0 daytime=0": "heute morgen",
            "day=1": "morgen",
            "day=2": "übermorgen",
            "day=-1": "gestern",
            "day=-1 daytime=0": "gestern morgen",
            "day=-2": "vorgestern",
            "day=-3": "vorvorgestern",
            "shift=0": f"{_inflected('dies')}, {_inflected('kommend')}",
            "shift=1": f"{_inflected('nächst')}",
            "shift=1 unit=604800": "kommende woche, kommender woche, kommenden woche",
            "shift=2": _inflected("übernächst"),
            "shift=-1": f"{_inflected('letzt')}, {_inflected('vergangen')}, {_inflected('vorig')}",
            "shift=-2": _inflected("vorletzt"),
            "edge=1": "anfang",
            "edge=-1": "ende",
            "holiday=101": "neujahr",
            "holiday=214": "valentinstag",
            "holiday=1224": "heiligabend",
            "holiday=1231": "silvester",
            "vague": "wochenende, ostern, pfingsten, weihnachten, karfreitag, irgendwann, demnächst, "
            "ostermontag, ostersonntag, pfingstmontag, täglich, wöchentlich, werktags, wochentags",
            "after": "nach",
            "after that": "danach, darauf",
            "before that": "davor, zuvor",
            "and": "und",
            "at": "um, gegen",
            "before": "vor",
            "every": _inflected("jed"),
            "from": "von, ab, zwischen",
            "in": "in, im",
            "later": "später",
            "now": "jetzt",
            "on": "am, zum, vom",
            "until": "bis, bis zum",
            "since": "seit",
            "the": "der, die, das, den, dem, des",
            "other": "auf, bitte, für, ich, ist, mich, mir, mit, stelle, wie, grad, guten morgen, guten abend",
        }
    )
    | {
        f"{day}{space}morgen": f"weekday={at} daytime=0"
        for at, day in enumerate(_WEEKDAYS.replace("/sonnabend", "").split())
        for space in ("", " ")
    },
    thousands=".",
    compounds=True,
)
