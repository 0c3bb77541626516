"""This list is part of bundle version 1, and no value in it may ever change.

A bundle stores the predictors' weights at addresses that are computed from these values. If one changed, released
bundles would still load and would silently predict worse. The identifiers are free to change. What a feature measures
(its bins, and how its key is packed) is fixed too, so a changed feature needs a new entry here.
"""

import zlib
from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from agentx.artifacts.arrays import Array

_MULTIPLIER = 0x2545F491
_MASK = 2**31 - 1


@lru_cache(maxsize=4096)
def hash_text(text: str) -> int:
    return zlib.crc32(text.encode())


def hash_texts(texts: Iterable[str]) -> Array:
    return np.array([zlib.crc32(text.encode()) for text in texts], np.int64)


def mix(first: Array, second: Array | int) -> Array:
    """Returns a 31-bit hash of pairs of numbers under 2**33, elementwise."""
    return np.asarray(((first * _MULTIPLIER + second) & _MASK) * _MULTIPLIER >> 24 & _MASK)


# The selector's features (features.py) are hashed behind these prefixes.
WORD_PREFIX = "w"
BIGRAM_PREFIX = "p"
CHARACTERS_PREFIX = "c"
SHAPE_PREFIX = "s"  # which a selector of version 1 has no weights for

# The words of a request (prior/words.py).
NUMBER_SHAPE, UPPER_SHAPE, LOWER_SHAPE = "0", "A", "a"  # the first also stands for every number among the words
START_MARK, END_MARK = 1, 2  # in place of a word's hash, outside the request
CLASS_COUNTS = (128, 512, 2048)  # of the columns of the stored word classes

# The tagger (prior/tagger.py) hashes a number for each kind of feature.
TAG_WORD, TAG_STEM, TAG_LEFT_BIGRAM, TAG_RIGHT_BIGRAM, TAG_SKIP_GRAM, TAG_PREVIOUS, TAG_NEXT = 0, 1, 2, 3, 4, 5, 6
TAG_CLASSES = (7, 8, 9)
TAG_LEFT_WINDOW, TAG_RIGHT_WINDOW = 10, 11

# The next tool (prior/steps.py).
LABEL_STRIDE = 104_729  # between the scopes of two labels: more than any key of theirs
USES = hash_text("uses")
SELECTOR_LOG_PROB = hash_text("odds")
TAG_LOG_PROB = hash_text("cue odds")
SELECTOR_BIN = hash_text("selected")
SELECTOR_RATIO = hash_text("share")
TAG_BIN = hash_text("cue")
SELECTOR_RANK = hash_text("rank")
SKIPPED_TRIGGER = hash_text("skipped")
TRIGGERS_BEFORE = hash_text("cues before")
TRIGGER_DISTANCE = hash_text("cue ahead")
KNN_EXACT = hash_text("exact votes")
KNN_LOOSE = hash_text("loose votes")
KNN_TOTAL = hash_text("votes")
REPEATED = hash_text("again")  # also of a value
QUOTES_LEFT = hash_text("quotes left")
NUMBERS_LEFT = hash_text("numbers left")
RARE_WORDS_LEFT = hash_text("news left")
LAST_TOOL = hash_text("after")
LAST_TWO_TOOLS = hash_text("after two")
CALLED_TOOL = hash_text("done")
PENDING_TOOL = hash_text("to come")
TAGGED_TOOL = hash_text("asked")
FIRST_TAGGED = hash_text("asked first")
FIRST_TAGGED_AND_LAST_TOOL = hash_text("asked first after")
NOTHING_TAGGED = hash_text("nothing asked")
WORD_AHEAD = hash_text("ahead")
NGRAM_AND_LAST_TOOL = hash_text("words after")
# Only a prior of version 2 has these.
LACKING = hash_text("lacking")
TAKEN = hash_text("taken")
LEFT = hash_text("mentions left")
NAMED = hash_text("named")

# The plan's end (prior/steps.py).
IDLE_CALLS = hash_text("idle")
REPEATED_CALLS = hash_text("repeats")
PENDING_COUNT = hash_text("waiting")
BEST_UNCALLED = hash_text("best waiting")
BEST_TAG = hash_text("best cue")
UNCALLED_TAG = hash_text("cue left")
CALLED_TAG = hash_text("cue left again")
WORDS_LEFT = hash_text("words left")

# An argument's value (prior/values.py).
ABSENT, UNKNOWN = 0, 1  # the first two candidates of every argument, and their keys
STRING, NUMBER, OTHER = "string", "number", "other"  # the kinds of slot
CHOICES = "choices"  # a list of them. Version 2 has this kind, those of marks, and strings that are lists
VERBATIM, SNAKE_CASE, CAPITALISED, LOWER_CASE = "same", "snake", "capital", "lower"  # the forms of slot
SCOPES = ("{0}", " {2}", "{1} {2}")  # of a slot's kind, tool and key; its features have weights in each
VALUE = hash_text("value")
VALUE_BIGRAM = hash_text("value follows")
IN_REQUEST = hash_text("in request")
QUOTE_COUNT = hash_text("quotes")
RARE_WORDS = hash_text("news")
COPIED = hash_text("copied")
UNUSED_RANK = hash_text("next in line")
FROM_TRIGGER = hash_text("from cue")
FROM_POSITION = hash_text("from position")
START_FREQUENCY = hash_text("opens")
END_FREQUENCY = hash_text("closes")
RARE_AFTER_WORD = hash_text("news after")
HOLDS_TRIGGER = hash_text("holds cue")
LAST_TRIGGER = hash_text("asked by")

# A span of the request (prior/words.py). The features in a tuple are computed together, in that order.
SPAN_KIND = hash_text("kind")
SPAN_LENGTH = hash_text("length")
SPAN_TEXT = hash_text("text")
NEAR_SPAN = hash_text("near")
INSIDE_SPAN = hash_text("inside")
SPAN_WORDS = tuple(map(hash_text, ("first", "last", "before", "after", "second before", "second after")))
SPAN_BIGRAMS = tuple(map(hash_text, ("two before", "two after", "around", "opening", "closing")))
SPAN_SHAPES = tuple(map(hash_text, ("first shapes", "last shapes")))
SPAN_CLASSES = tuple(hash_text(f"class {n} {at}") for n in CLASS_COUNTS for at in ("before", "first", "last", "after"))
