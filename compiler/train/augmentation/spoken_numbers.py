"""Writes numbers as people say them in English, and recognises those words."""

from random import Random

_SMALL = (  # noqa: SIM905
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen "
    "eighteen nineteen"
).split()
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety".split()  # noqa: SIM905
_WORDS = {*_SMALL, *_TENS, "hundred", "thousand", "and", "a", "oh", "point"}


def is_spoken(words: str) -> bool:
    return _WORDS.issuperset(words.lower().replace("-", " ").split())


def cardinal(number: int) -> str:
    if number < 20:
        return _SMALL[number]
    if number < 100:
        return _TENS[number // 10 - 2] + (f" {_SMALL[number % 10]}" if number % 10 else "")
    scale, name = (100, "hundred") if number < 1000 else (1000, "thousand")
    rest = number % scale
    return f"{cardinal(number // scale)} {name}" + (f" {'and ' * (rest < 100)}{cardinal(rest)}" if rest else "")


def spoken(number: float, random: Random) -> str:
    """Returns one of the ways to say a number, such as "four eleven" for 411. One of a million or more keeps digits."""
    whole, cents = divmod(round(number * 100), 100)
    if not 0 <= whole < 1_000_000:
        return str(number)
    if cents:
        digits = " ".join(_SMALL[int(each)] for each in f"{cents:02}".rstrip("0"))
        is_price = cents >= 10 and random.random() < 0.6
        return f"{cardinal(whole)} {cardinal(cents)}" if is_price else f"{cardinal(whole)} point {digits}"
    if 100 < whole < 1000 and whole % 100 and random.random() < 0.6:
        return f"{cardinal(whole // 100)} {'oh ' * (whole % 100 < 10)}{cardinal(whole % 100)}"
    if 1000 < whole < 2000 and not whole % 100:
        return f"{cardinal(whole // 100)} hundred"
    return (
        f"a{cardinal(whole).removeprefix('one')}" if 100 <= whole < 200 and random.random() < 0.5 else cardinal(whole)
    )
