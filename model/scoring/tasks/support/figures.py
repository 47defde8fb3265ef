"""Reads figures with their signs, units and comparisons, which a small model hardly sees."""

import math
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from model.scoring.tasks.support.units import (
    LESS,
    MONTHS,
    MORE,
    NUMBER_WORDS,
    ROUGHLY,
    SCALES,
    STRICTLY_LESS,
    STRICTLY_MORE,
    UNCONVERTIBLE,
    UNITS,
    Unit,
)


def _any_of(words: Iterable[str]) -> str:
    return "|".join(map(re.escape, sorted(words, key=len, reverse=True)))


_WORD = _any_of(NUMBER_WORDS)
_CURRENCY = _any_of(name for name, unit in UNITS.items() if unit.dimension == "money" and len(name) <= 3)
_FIGURE = re.compile(
    rf"""(?<![^\W_])(?<!\d[.,])
    (?:(?P<bound>{_any_of((*LESS, *MORE, *ROUGHLY))})\ ?)?
    (?P<sign>(?<![\w%)-])(?<!\d\ )[-−–](?=[\d$€£¥₹])|(?:minus|negative)\ )?
    (?:(?P<currency>{_CURRENCY})\ ?(?P<inner_sign>-)?)?
    (?:
        (?P<hour>\d\d?)(?::(?P<minute>\d\d?)(?::\d\d)?(?!\d)|(?=\ ?[ap]\.?m\b))(?:\ ?(?P<half>[ap])\.?m\b)?
        |(?:(?P<digits>\d{{1,3}}(?:[,\u202f\xa0]\d{{3}}){{1,6}}(?!\d)(?:\.\d{{1,9}})?|\.\d{{1,9}}|\d{{1,18}}(?:[.,]\d{{1,9}})?(?!\d))
            |(?P<words>half\ an?\b|(?:{_WORD})(?:[ -](?:{_WORD}|hundred(?:\ and)?)\b){{0,3}}\b))
        (?:\ ?(?P<scale>{_any_of(SCALES)}|(?(currency)[mb]|(?!)))\b)?
        (?:[ -]?(?P<unit>{_any_of(UNITS)})(?![^\W_]))?
        (?=(?:(?:\ per\ |\ an?\ |\ each\ |/)(?P<per>hour|day|night|week|month|year)\b)?)
    )""",
    re.IGNORECASE | re.VERBOSE,
)
_NUMBER_WORD = re.compile(rf"\b(?:half|{_WORD})\b")
_ISO_DATE = re.compile(r"\b((?:19|20)\d\d)-(0[1-9]|1[0-2])-([0-3]\d)\b")
_DAY_FIRST = re.compile(rf"\b(\d\d?)(?:st|nd|rd|th)? (?:of )?({_any_of(MONTHS.split())}),? (\d{{4}})\b")
_PART_OF_DAY = re.compile(r"noon|midday|morning|evening|night", re.IGNORECASE)
_NAMED_TIME = re.compile(r"\b(?:12(?::00)? )?(noon|midday|midnight)\b(?! [A-Z])")
_TIME_IN_WORDS = re.compile(
    rf"(?<![\w:.,])(?P<hour>\d\d?|{_WORD})(?P<minute>:\d\d)?(?: o['’]clock)? (?:in the|at) "
    r"(?P<part>morning|afternoon|evening|night)\b"
)
_RANGE_OF_TIMES = re.compile(
    r"(?<![\w:.,])(?P<first>[1-9]|1[0-2])(?::\d\d)?"
    r"(?=(?: ?[-–] ?| to | until )(?P<last>[1-9]|1[0-2])(?::\d\d)? ?(?P<half>[ap])\.?m\b)",
    re.IGNORECASE,
)
_DIGIT = re.compile(r"\d")
_DOWNWARDS = re.compile(r"\b(?:f[ae]ll|drop|declin|decreas|down|los[st]|shr[aiu]nk|deficit|below|reduc|lower)", re.I)
_SHORT_SCALES = {"m": 1e6, "b": 1e9}
_HALVES = {"a": Unit("am", "clock", 1), "p": Unit("pm", "clock", 1)}
_MOST_ROUNDING = 0.05
# From here on, zeros at the end are taken for rounding even without a word such as "about".
_LEAST_ROUND_NUMBER = 10_000
_REMEMBERED = 1 << 14


class Figure(NamedTuple):
    value: float
    step: float
    """What it may have been rounded to."""
    unit: Unit | None
    bound: int
    """It is -1 for "less than", 1 for "more than", and otherwise 0."""
    is_spelled: bool
    may_be_negative: bool
    """Whether its sentence has a word, such as "fell", that can stand for a minus sign."""
    is_strict: bool = False
    """Whether its bound leaves the value itself out."""
    per: str | None = None
    usual_unit: Unit | None = None
    """The half of the day that it has, if it is a time that names none."""

    def says(self, other: "Figure") -> bool:
        """Whether this figure, of a source, bears the other out."""
        if self.bound * other.bound < 0 or (self.per and other.per and self.per != other.per):
            return False
        value, unit = self.value, self.unit
        if other.unit and other.unit.dimension == "clock" and not unit:
            unit = self.usual_unit or _usual_half(value)
            if unit is None:
                return False
        if unit and other.unit and unit != other.unit:
            if unit.dimension != other.unit.dimension or unit.dimension in (*UNCONVERTIBLE, "clock"):
                return False
            value *= unit.size / other.unit.size
        if self.may_be_negative or other.may_be_negative:
            value = math.copysign(value, other.value)
        is_within_bound = other.bound * (value - other.value) > 0 and abs(value - other.value) < abs(other.value) / 4
        is_left_out = other.is_strict and not self.bound and value == other.value
        is_rounded = abs(value - other.value) <= min(other.step / 2, _MOST_ROUNDING * abs(value))
        return is_within_bound or (is_rounded and not is_left_out)

    def is_like(self, other: "Figure") -> bool:
        """Whether one could stand in the other's place."""
        if self.unit and other.unit:
            return self.unit.dimension == other.unit.dimension
        return _is_year(self.value) == _is_year(other.value)


@lru_cache(_REMEMBERED)
def figures_in(sentence: str) -> tuple[Figure, ...]:
    if not _has_a_number(sentence):
        return ()
    may_be_negative = bool(_DOWNWARDS.search(sentence))
    return tuple(_figure(found, may_be_negative) for found in _FIGURE.finditer(sentence) if not _is_pronoun(found))


@lru_cache(_REMEMBERED)
def spelled_alike(sentence: str) -> str:
    """Writes each figure in one way: its number in digits, and its signs in words."""
    return _FIGURE.sub(_spelling, sentence) if _has_a_number(sentence) else sentence


def with_usual_dates_and_times(sentence: str) -> str:
    """Writes 2024-03-04 and 4th March 2024 as March 4, 2024, and a time's half of the day as "am" or "pm"."""
    if _PART_OF_DAY.search(sentence):
        sentence = _NAMED_TIME.sub(lambda time: "12 am" if time[1].lower() == "midnight" else "12 pm", sentence)
        sentence = _TIME_IN_WORDS.sub(_with_half, sentence)
    if not _DIGIT.search(sentence):
        return sentence
    sentence = _RANGE_OF_TIMES.sub(_with_both_halves, sentence)
    sentence = _ISO_DATE.sub(lambda date: f"{MONTHS.split()[int(date[2]) - 1]} {int(date[3])}, {date[1]}", sentence)
    return _DAY_FIRST.sub(r"\2 \1, \3", sentence)


def without_figures(sentence: str) -> str:
    return _FIGURE.sub("#", sentence).lower().rstrip(".!")


def spelled_as_in(claim: str, evidence: Iterable[str]) -> str:
    """Is like `spelled_alike`, but a figure that the evidence bears out gets the evidence's spelling."""
    if not figures_in(claim):
        return claim
    known = [found for sentence in evidence if figures_in(sentence) for found in _FIGURE.finditer(sentence)]
    by_figure = {_figure(found, may_be_negative=False): found for found in known if not _is_pronoun(found)}

    def spelling(found: re.Match[str]) -> str:
        own = _figure(found, may_be_negative=False)
        alike = (theirs for figure, theirs in by_figure.items() if figure.says(own) and _are_put_alike(figure, own))
        return _spelling(found if _is_pronoun(found) else by_figure.get(own) or next(alike, found))

    return _FIGURE.sub(spelling, claim)


def _with_half(time: re.Match[str]) -> str:
    hour = int(NUMBER_WORDS.get(time["hour"], time["hour"]))
    is_early = time["part"] == "morning" or (time["part"] == "night" and hour % 12 < 5)
    return f"{hour}{time['minute'] or ''} {'am' if is_early else 'pm'}" if 1 <= hour <= 12 else time[0]


def _with_both_halves(times: re.Match[str]) -> str:
    """In "2-6 pm" both are in the afternoon, and in "9-5 pm" only the last is."""
    is_in_order = int(times["first"]) % 12 <= int(times["last"]) % 12
    half = times["half"].lower() if is_in_order else {"a": "p", "p": "a"}[times["half"].lower()]
    return f"{times[0]} {half}m"


def _usual_half(hour: float, is_of_a_program: bool = False) -> Unit | None:
    """A time without a half of the day has one only where a 24-hour clock and everyday speech agree."""
    if 12 <= hour < 24:
        return _HALVES["p"]
    return _HALVES["a"] if 7 <= hour < 12 or is_of_a_program else None


def _are_put_alike(figure: Figure, other: Figure) -> bool:
    return (figure.bound, bool(figure.unit or figure.usual_unit)) == (other.bound, bool(other.unit or other.usual_unit))


def _has_a_number(sentence: str) -> bool:
    return bool(_DIGIT.search(sentence) or _NUMBER_WORD.search(sentence.lower()))


def _is_pronoun(found: re.Match[str]) -> bool:
    return (found["words"] or "").lower() in ("one", "half a", "half an") and not found["unit"] and not found["scale"]


def _is_year(value: float) -> bool:
    return 1500 <= value <= 2100 and value.is_integer()


def _figure(found: re.Match[str], may_be_negative: bool) -> Figure:
    comparison = (found["bound"] or "").lower()
    bound = (comparison in MORE) - (comparison in LESS)
    if found["hour"]:
        hour = int(found["hour"])
        is_of_24_hours = hour > 12 or found["hour"].startswith("0")
        # Only a program writes 6:0, and it counts 24 hours.
        usual_half = _usual_half(hour, is_of_a_program=is_of_24_hours or len(found["minute"] or "") == 1)
        half = _HALVES.get((found["half"] or "").lower()) or (usual_half if is_of_24_hours else None)
        value = (hour % 12 or 12) + int(found["minute"] or 0) / 100
        return Figure(value, 1e-3, half, bound, False, False, usual_unit=usual_half)

    number = _number(found)
    scale = (SCALES | _SHORT_SCALES).get((found["scale"] or "").lower(), 1)
    whole, _, decimals = number.partition(".")
    step = 10.0 ** -len(decimals)
    if (comparison in ROUGHLY or float(number) >= _LEAST_ROUND_NUMBER) and not decimals:
        step = 10.0 ** min(len(whole) - len(whole.rstrip("0")), len(whole) - 1)
    sign = -1 if found["sign"] or found["inner_sign"] else 1
    unit = UNITS.get((found["currency"] or found["unit"] or "").lower())
    is_strict, per = comparison in (*STRICTLY_LESS, *STRICTLY_MORE), found["per"] and found["per"].lower()
    value = sign * float(number) * scale
    return Figure(value, step * scale, unit, bound, bool(found["words"]), may_be_negative, is_strict, per)


def _number(found: re.Match[str]) -> str:
    """Gives it in digits, with a point before any decimals."""
    if digits := found["digits"]:
        return re.sub(r"[,\s](?=\d{3}(?!\d))", "", digits).replace(",", ".")
    if found["words"].lower().startswith("half"):
        return "0.5"
    total = 0
    for word in re.split("[ -]", found["words"].lower()):
        total = total * 100 if word == "hundred" else total + NUMBER_WORDS.get(word, 0)
    return str(total)


def _spelling(found: re.Match[str]) -> str:
    if _is_pronoun(found):
        return found[0]
    figure = _figure(found, may_be_negative=False)
    words = [{-1: "less than", 1: "more than"}.get(figure.bound) or ("about" if found["bound"] else "")]
    if found["hour"]:
        words.append(f"{figure.value:.2f}".removesuffix(".00").replace(".", ":"))
    else:
        scale = (found["scale"] or "").lower()
        spelled_out = next((name for name, size in SCALES.items() if size == (SCALES | _SHORT_SCALES).get(scale)), "")
        words += ["minus" if figure.value < 0 else "", _number(found).removesuffix(".0"), spelled_out]
    return " ".join(filter(None, [*words, figure.unit.name if figure.unit else ""]))
