"""The phrases are model-written. All are said on Wednesday 2026-03-11 at 10:15."""

import random
from datetime import datetime
from fractions import Fraction

import pytest

from agentx.runtime.values.mentions import find_mentions

NOW = datetime(2026, 3, 11, 10, 15)


def cases(text):
    return [tuple(line.strip().split(" = ")) for line in text.strip().splitlines()]


def longest(text, kind):
    found = [each for each in find_mentions(text) if each.kind == kind]
    return max(found, key=lambda each: (not each.is_weak, each.end - each.start))


DATES = """
    today = 2026-03-11
    tonight = 2026-03-11
    they are coming tomorrow = 2026-03-12
    do this April 2nd = 2026-04-02
    the day after tomorrow = 2026-03-13
    the day before yesterday = 2026-03-09
    last night = 2026-03-10
    on Friday = 2026-03-13
    on Monday = 2026-03-16
    Wednesday = 2026-03-18
    this Saturday = 2026-03-14
    next Tuesday at half past three = 2026-03-17
    next Friday = 2026-03-20
    last Monday = 2026-03-09
    since Thursday = 2026-03-05
    Tuesday next week = 2026-03-17
    next week on Sunday = 2026-03-22
    the Friday after next = 2026-03-27
    a week from Friday = 2026-03-20
    a week from today = 2026-03-18
    three days from today = 2026-03-14
    two weeks from tomorrow = 2026-03-26
    stay three days from May 6 = 2026-05-06
    3 nights from tomorrow = 2026-03-12
    in three days = 2026-03-14
    in a fortnight = 2026-03-25
    in a month = 2026-04-11
    10 days from now = 2026-03-21
    two weeks ago = 2026-02-25
    on 2026-04-02 at 08:15 = 2026-04-02
    2026-04-02T08:15 = 2026-04-02
    April 2nd = 2026-04-02
    April second = 2026-04-02
    the twenty-first of June = 2026-06-21
    the twenty second of June = 2026-06-22
    June twenty second = 2026-06-22
    3 May 2027 = 2027-05-03
    May 3, 2027 = 2027-05-03
    May third twenty twenty-seven = 2027-05-03
    May 3 next year = 2027-05-03
    June 5 11 am = 2026-06-05
    Friday, March 13th = 2026-03-13
    Friday the 13th = 2026-03-13
    March 2 = 2026-03-02
    October 2 = 2026-10-02
    the 20th = 2026-03-20
    the 5th = 2026-04-05
    the 31st = 2026-03-31
    the 5th of this month = 2026-03-05
    the 2nd of next month = 2026-04-02
    the end of the month = 2026-03-31
    the last day of April = 2026-04-30
    the first Monday of May = 2026-05-04
    the last Friday of next month = 2026-04-24
    the Monday after May 1 = 2026-05-04
    the day before Halloween = 2026-10-30
    New Year's Eve 2026 = 2026-12-31
    25/4 = 2026-04-25
    4/25/2027 = 2027-04-25
    übermorgen = 2026-03-13
    morgen früh = 2026-03-12
    heute Morgen = 2026-03-11
    nächsten Dienstag = 2026-03-17
    am Freitagabend = 2026-03-13
    Dienstag nächster Woche = 2026-03-17
    übernächsten Montag = 2026-03-23
    am 3. April = 2026-04-03
    am dritten April = 2026-04-03
    am einundzwanzigsten Juni = 2026-06-21
    am 3.4. bitte = 2026-04-03
    am 03.04.2027 = 2027-04-03
    in zwei Wochen = 2026-03-25
    vor drei Tagen = 2026-03-08
    Freitag in einer Woche = 2026-03-20
    Ende nächsten Monats = 2026-04-30
    明天下午三点 = 2026-03-12
    大后天 = 2026-03-14
    周五 = 2026-03-13
    下周二 = 2026-03-17
    下下个星期一 = 2026-03-23
    上周日 = 2026-03-08
    4月2日 = 2026-04-02
    十二月二十五号 = 2026-12-25
    2027年5月3日 = 2027-05-03
    明年一月五号 = 2027-01-05
    下个月3号 = 2026-04-03
    三天后 = 2026-03-14
    下个月底 = 2026-04-30
    book the 5th next month = 2026-04-05
    next year on May 3 = 2027-05-03
    the end of May 2027 = 2027-05-31
    the first Monday in May next year = 2027-05-03
    born on 13/3/85 = 1985-03-13
    born on May 3rd nineteen ninety = 1990-05-03
    Termin am 24.12. um 8 = 2026-12-24
    am einunddreißigsten Mai = 2026-05-31
    vorletzten Freitag = 2026-02-27
    vorvorgestern = 2026-03-08
    Christmas last year = 2025-12-25
    明年元旦 = 2027-01-01
    下个周五 = 2026-03-20
    下周的周五 = 2026-03-20
    下个月的13号 = 2026-04-13
    后年五月三日 = 2028-05-03
    on Dec. 5th = 2026-12-05
    am 3. Okt. 2027 = 2027-10-03
    Urlaub bis 24.12. = 2026-12-24
    für 12.10. um 14 Uhr = 2026-10-12
    tomorrow's daily standup = 2026-03-12
    7 nights from Friday = 2026-03-13
    call 王伟 tomorrow at 3pm = 2026-03-12
"""
TIMES = """
    08:15 = 08:15:00
    8:15 = 08:15:00 20:15:00
    16:30:20 = 16:30:20
    8pm = 20:00:00
    12 am = 00:00:00
    12:30 p.m. = 12:30:00
    7.30 pm = 19:30:00
    at 7 = 07:00:00 19:00:00
    tonight at 8 = 20:00:00
    five in the afternoon = 17:00:00
    two at night = 02:00:00
    quarter past six tomorrow morning = 06:15:00
    evening 5:30 = 17:30:00
    half past three = 03:30:00 15:30:00
    a quarter to one in the afternoon = 12:45:00
    ten to six pm = 17:50:00
    twenty-five past nine am = 09:25:00
    12 minutes to 8 in the evening = 19:48:00
    at half three = 03:30:00 15:30:00
    six thirty am = 06:30:00
    seven oh five = 07:05:00 19:05:00
    nine o'clock = 09:00:00 21:00:00
    noon = 12:00:00
    12 noon = 12:00:00
    half past midnight = 00:30:00
    in twenty minutes = 10:35:00
    an hour and a half from now = 11:45:00
    um halb vier nachmittags = 15:30:00
    fünf vor halb drei = 02:25:00 14:25:00
    Viertel nach acht abends = 20:15:00
    um 15 Uhr = 15:00:00
    acht Uhr dreißig morgens = 08:30:00
    um 18.45 Uhr = 18:45:00
    heute Abend um 7 = 19:00:00
    in einer halben Stunde = 10:45:00
    下午三点半 = 15:30:00
    早上七点一刻 = 07:15:00
    晚上八点二十分 = 20:20:00
    上午九点零五分 = 09:05:00
    下午差十分五点 = 16:50:00
    中午一点 = 13:00:00
    15点30 = 15:30:00
    半小时后 = 10:45:00
    an alarm for half seven = 07:30:00 19:30:00
    morgen Mittag um 1 = 13:00:00
    早上八点过五分 = 08:05:00
    meeting 10-11am = 11:00:00
    Tisch um 20 Uhr 2 Personen = 20:00:00
    Tisch um 19 Uhr vier Personen = 19:00:00
    晚上七点十个人 = 19:00:00
    晚上七点四个人 = 19:00:00
    quarter to twelve = 11:45:00 23:45:00
    ten to twelve in the morning = 11:50:00
    um halb zwölf = 11:30:00 23:30:00
    an alarm for 20 to 8 = 07:40:00 19:40:00
    half seven = 07:30:00 19:30:00
    zehn bis zwölf Uhr = 00:00:00 12:00:00
    at 3 to prepare the morning report = 03:00:00 15:00:00
    at 8 with the team on Friday evening = 20:00:00
    am frühen Morgen um 5 = 05:00:00
    今晚两点 = 02:00:00
    晚8点 = 20:00:00
    设一个晚上十点的闹钟 = 22:00:00
    每晚十点关灯 = 22:00:00
    最晚10点 = 10:00:00 22:00:00
    at 9 to take my pills at night = 21:00:00
    at 5:30 for my morning flight = 05:30:00
    Wake Jürgen 6am = 06:00:00
    um 15 Uhr 30 Kinder abholen = 15:30:00
    an alarm for 18.05. = 18:05:00
    oh seven thirty = 07:30:00 19:30:00
    oh, at seven = 07:00:00 19:00:00
"""
DURATIONS = """
    25 minute timer = 1500
    90s = 90
    a 30 second timer = 30
    an hour and a half = 5400
    hour and a half = 5400
    half an hour = 1800
    half an hour's grace = 1800
    a half hour = 1800
    a quarter of an hour = 900
    three quarters of an hour = 2700
    two and a half hours = 9000
    two and a quarter hours = 8100
    2.5 hours = 9000
    a couple of hours = 7200
    an hour and twenty minutes = 4800
    1 hour, 5 minutes and 10 seconds = 3910
    an hour twenty = 4800
    1h30 = 5400
    forty-five mins = 2700
    anderthalb Stunden = 5400
    eine Viertelstunde = 900
    eine Dreiviertelstunde = 2700
    zweieinhalb Minuten = 150
    1,5 Stunden = 5400
    一个半小时 = 5400
    半小时 = 1800
    两小时十五分钟 = 8100
    一分半 = 90
    一点五小时 = 5400
    1 1/2 hours = 5400
    1½ hours = 5400
    一个小时零五分钟 = 3900
    1/2 hour = 1800
    two and half hours = 9000
    an hour and three quarters = 6300
    a minute thirty = 90
    Timer für 1 Std. 30 Min. = 5400
    two more hours = 7200
    zwei weitere Stunden = 7200
    three minutes twenty = 200
    1,5 h = 5400
    four nights = 345600
    just one night = 86400
    烤箱180度半小时 = 1800
    调到26\uff0c2小时后关 = 7200
    住两晚 = 172800
"""
NUMBERS = """
    -7 = -7
    minus seven = -7
    $.99 = 0.99
    -$5 = -5
    1,200.50 = 1200.5
    twenty-one = 21
    a hundred and forty five = 145
    twelve hundred = 1200
    two thousand three hundred and six = 2306
    two and a half thousand = 2500
    a quarter of a million = 250000
    half a dozen = 6
    two dozen = 24
    1.5k = 1500
    three point one four = 3.14
    twelve fifty for lunch = 12.5 1250
    four eleven = 4.11 411
    eighty nine ninety nine = 89.99 8999
    three oh five = 3.05 305
    twelve euros fifty = 12.5
    12 dollars and 5 cents = 12.05
    12345678901234567890 = 12345678901234567890
    für 1 night = 1
    einundzwanzig Grad = 21
    dreihundertvierundfünfzig = 354
    zwölf Euro fünfzig = 12.5
    drei Komma fünf = 3.5
    stelle auf 21,5 = 21.5
    für 1.200 Euro = 1200
    二十五 = 25
    一百零五 = 105
    两百五 = 250
    三万二千 = 32000
    零下七度 = -7
    三点五度 = 3.5
    五块五 = 5.5
    百分之三十 = 30
    add 1 1/2 cups = 1.5
    seat 7a = 7
    2 kids = 2
    5 km = 5
    01,200.50 = 1200.5
    auf fünfunddreißig Grad = 35
    zahle 2 Mio Euro = 2000000
    one point five million = 1500000
    一点五万 = 15000
    a dollar fifty = 1.5
    seventy-five cents = 0.75 75
    三块五毛 = 3.5
    二十六度半 = 26.5
    five degrees below zero = -5
    paid 48,60 € = 48.6
    Heizung 21,5 = 21.5
    Überweise 1.200 Euro an Anna = 1200
    fuel at 1.799 euros = 1.799
    Pay Müller $1,500 = 1500
    auf 18 Grad unter null = -18
    oh, about twenty = 20
"""


@pytest.mark.parametrize(("text", "day"), cases(DATES))
def test_a_date_is_read_as_it_is_usually_meant(text, day):
    assert str(next(iter(longest(text, "date").readings(NOW).values()))) == day


@pytest.mark.parametrize(("text", "times"), cases(TIMES))
def test_a_time_has_both_readings_only_where_nothing_says_which_is_meant(text, times):
    assert " ".join(map(str, longest(text, "time").readings(NOW).values())) == times


@pytest.mark.parametrize(("text", "seconds"), cases(DURATIONS))
def test_a_duration_is_read_in_seconds(text, seconds):
    assert list(longest(text, "duration").readings(NOW).values()) == [int(seconds)]


@pytest.mark.parametrize(("text", "numbers"), cases(NUMBERS))
def test_a_number_is_read_exactly(text, numbers):
    assert list(longest(text, "number").readings(NOW).values()) == list(map(Fraction, numbers.split()))


@pytest.mark.parametrize(
    "text",
    [
        "the Tuesday after Easter",
        "the Tuesday after my birthday",
        "two days before the wedding on Friday",
        "the night before Friday",
        "every Monday",
        "the second Tuesday",
        "a Monday in June",
        "in the last week",
        "this weekend",
        "February 30",
        "Friday, March 12, 2026",
        "nächstes Wochenende",
        "农历五月五号",
        "Tuesday week",
        "Friday before last",
        "Friday of the week after next",
        "next month on Friday",
        "a week ago Friday",
        "the week of May 3",
        "the second to last Friday of May",
        "der Freitag vor einer Woche",
        "一周后的周五",
        "二〇二七年五月三日",
        "腊月二十三号",
        "two days later",
        "from the 14th to May 2nd",
        "a week tomorrow",
        "every day at 7",
        "montags um 7",
    ],
)
def test_a_date_that_is_not_understood_in_whole_has_no_reading(text):
    assert next(each for each in find_mentions(text) if each.kind == "date").readings(NOW) == {}


@pytest.mark.parametrize("text", ["5 pm EST", "3 pm ET", "um viertel vier", "an hour later", "half an hour before 6pm"])
def test_a_time_that_is_not_understood_in_whole_has_no_reading(text):
    assert longest(text, "time").readings(NOW) == {}


@pytest.mark.parametrize(
    ("text", "kind", "ends"),
    [
        ("from the 3rd to the 5th of May", "date", "2026-05-03 2026-05-05"),
        ("vom 28. bis 2. Mai", "date", "2026-04-28 2026-05-02"),
        ("vom 3. bis zum 5. Mai", "date", "2026-05-03 2026-05-05"),
        ("from May 1st to the 25th", "date", "2026-05-01 2026-05-25"),
        ("from March 20th to the 18th", "date", "2026-03-20 2026-03-18"),
        ("from the 20th to Friday", "date", "2026-03-20 2026-03-13"),
        ("from 7 to 9pm", "time", "19:00:00 21:00:00"),
        ("from 11 to 2pm", "time", "11:00:00 14:00:00"),
        ("my morning alarm from 7 to 6:30", "time", "07:00:00 06:30:00"),
        ("May 3-5", "date", "2026-05-03 2026-05-05"),
        ("between March 3rd and 8th", "date", "2026-03-03 2026-03-08"),
        ("tomorrow morning from 9 to 1", "time", "09:00:00 13:00:00"),
        ("上午十点到两点", "time", "10:00:00 14:00:00"),
    ],
)
def test_one_end_of_a_range_says_what_the_other_leaves_out(text, kind, ends):
    found = [each.readings(NOW) for each in find_mentions(text) if each.kind == kind]
    assert " ".join(str(next(iter(each.values()))) for each in found) == ends


def test_the_figures_of_a_date_or_a_time_are_no_numbers():
    found = find_mentions("table for 4 after 7 on May 3, or at 6:30 pm in room 12")
    assert [each.readings(NOW)[""] for each in found if each.kind == "number" and not each.is_weak] == [4, 7, 12]


@pytest.mark.parametrize("text", ["book a desk", "wake Mark", "OK, ask Kim"])
def test_a_k_inside_a_word_is_no_thousand(text):
    assert find_mentions(text) == ()


def test_any_run_of_the_lexicons_words_gives_mentions_inside_the_text():
    draw = random.Random(0)
    words = " ".join(text for table in (DATES, TIMES, DURATIONS, NUMBERS) for text, _ in cases(table)).split()
    words += ["0", "00", "99:99", "0/0", "9" * 60, ".", ",", "-", "İ", "\u017f", "13月", "9999-99-99", "0.0.00"]
    words += ["point", "1.5", "1,500", "million"]
    for _ in range(3000):
        text = draw.choice([" ", " ", ""]).join(draw.choices(words, k=draw.randint(1, 7)))
        for mention in find_mentions(text):
            assert 0 <= mention.start < mention.end <= len(text), text
            assert all(value is not None for value in mention.readings(NOW).values()), text


@pytest.mark.parametrize(
    ("text", "side", "start", "end"),
    [
        ("last month", "", "2026-02-01", "2026-02-28"),
        ("this week", "", "2026-03-09", "2026-03-15"),
        ("next year", "", "2027-01-01", "2027-12-31"),
        ("last May", "", "2025-05-01", "2025-05-31"),
        ("next May", "", "2026-05-01", "2026-05-31"),
        ("from December", " back", "2025-12-01", "2025-12-31"),
        ("in January", " ahead", "2027-01-01", "2027-01-31"),
        ("in June 2024", "", "2024-06-01", "2024-06-30"),
        ("letzte Woche", "", "2026-03-02", "2026-03-08"),
        ("上个月", "", "2026-02-01", "2026-02-28"),
    ],
)
def test_a_period_has_a_first_and_a_last_day_of_which_neither_is_usual(text, side, start, end):
    readings = longest(text, "date").readings(NOW)
    assert [str(readings[name + side]) for name in ("?start", "?end")] == [start, end]
    assert all(name.startswith("?") for name in readings)
