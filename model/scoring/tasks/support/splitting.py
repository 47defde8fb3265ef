"""Cuts sources into sentences and answers into claims, as offsets into the user's own text."""

import math
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import sentencex

_LONGEST_SENTENCE, _LONGEST_CLAIM = 360, 600
_LINE = re.compile(r"[^\r\n]+(?:(?<=[a-z,]) ?\r?\n(?=[a-z])[^\r\n]+)*")
"""A line that breaks off within a sentence, as in wrapped text, goes on."""
_ONE_SENTENCE = re.compile(r"(\w[\w ,:;'’\"“”()/&%$|–—-]*+(?<! )[.!?]?) *")
_BULLET = re.compile(r"\s*(?:(?:[-*+•·>]|#{1,6}|\(?\d{1,2}[.)])\s+)*")
_CITATION = r"\s?(?:\[(?:\^|doc ?|source:? ?)?\d{1,3}(?:\s?[,–-]\s?\d{1,3})*\]|【[^】]{1,40}】)"
_MARKUP = re.compile(rf"{_CITATION}|(?<=\])\([^()\s]{{1,500}}\)|(?<!\w)\*+|\*+(?!\w)|__|`|[\[\]|]", re.IGNORECASE)
_HEADING = re.compile(r"^#{1,6} .*", re.MULTILINE)
_CODE = re.compile(r"^[ \t]*```[^`\n]*\n.*?(?:^[ \t]*```|\Z)", re.MULTILINE | re.DOTALL)
_REFERENCES = re.compile(r"\n[#* ]{0,9}(?:sources|references)[*: ]{0,9}\n?(?:\n[ \t]*[-*•\[\d].*)+", re.IGNORECASE)
# The splitter takes a stop before a small letter for an abbreviation's, which is wrong in text without capitals.
_PLAIN_STOP = re.compile(r"(?:(?<=\w{5})[.!?]| [.!?]|[。！？])(?=\s|(?<=[。！？]))")
_COURTESY = re.compile(
    r"(?:(?:hi|hello|hey|dear|good (?:morning|afternoon|evening))\b(?: \w+)?"
    r"|sure|certainly|of course|absolutely|ok(?:ay)?|yes|no|(?:best|kind) regards"
    r"|(?:that's an? |what an? )?(?:great|good|excellent) question"
    r"|thanks?(?: you)?(?: for (?:asking|reaching out|(?:your|the) (?:question|message|patience)))?"
    r"|(?:i )?hope (?:this|that) (?:helps|answers your question)"
    r"|(?:please )?(?:let me know|feel free to (?:ask|reach out))\b.{0,60}"
    r"|if you have any (?:other |more |further )?questions|(?:i'm |i am |i'd be )?(?:happy|glad) to help"
    r"|[\W_])++",
    re.IGNORECASE,
)
_LONGEST_COURTESY = 120


class Span(NamedTuple):
    start: int
    end: int


def sentences(text: str, longest: int = _LONGEST_SENTENCE) -> list[Span]:
    """Every letter and digit is in one, but for a list's numbering."""
    spans = []
    for line in _LINE.finditer(text):
        start = bullet.end() if (bullet := _BULLET.match(text, line.start(), line.end())) else line.start()
        # Most lines of a web page are one short sentence, and need no splitter.
        if line.end() - start <= longest and (whole := _ONE_SENTENCE.fullmatch(text, start, line.end())):
            spans.append(Span(*whole.span(1)))
            continue
        content = re.sub(r"[\r\n]", " ", text[start : line.end()])
        ends = {found["end_index"] for found in sentencex.get_sentence_boundaries("en", content)}
        if content.islower() or len(content) > longest * len(ends) or not content.isascii():
            ends |= {stop.end() for stop in _PLAIN_STOP.finditer(content)}
        edges = [start + edge for edge in sorted({0, len(content), *ends})]
        spans += [part for span in pairwise(edges) for part in _short(text, *span, longest)]
    return spans


def claims(answer: str) -> list[Span]:
    """The sentences that state something. An answer with none is judged whole."""
    # Blanked, not removed, so that offsets hold.
    prose = _CODE.sub(lambda code: "\n" * len(code[0]), answer)
    for unread in (_REFERENCES, _HEADING, _MARKUP):
        prose = unread.sub(lambda found: " " * len(found[0]), prose)
    stating = [
        _with_emphasis(answer, span) for span in sentences(prose, _LONGEST_CLAIM) if _states(prose[slice(*span)])
    ]
    whole = Span(len(answer) - len(answer.lstrip()), len(answer.rstrip()))
    return stating or sentences(answer, _LONGEST_CLAIM) or [whole]


def plain(claim: str) -> str:
    """Without Markdown and citation marks."""
    return _MARKUP.sub("", claim).strip() or claim


def _with_emphasis(answer: str, span: Span) -> Span:
    before, after = answer[max(span.start - 3, 0) : span.start], answer[span.end : span.end + 3]
    return Span(span.start - len(before) + len(before.rstrip("*_`[")), span.end + len(after) - len(after.lstrip("*_`")))


def _states(sentence: str) -> bool:
    if sentence.endswith(("?", "？")) or (sentence.endswith(":") and not any(map(str.isdigit, sentence))):
        return False
    return not (len(sentence) <= _LONGEST_COURTESY and _COURTESY.fullmatch(sentence))


def _short(text: str, start: int, end: int, longest: int) -> Iterator[Span]:
    """Trimmed, and if too long cut evenly, at spaces where there are any."""
    for left in range(math.ceil((end - start) / longest), 0, -1):
        stop = start + (end - start) // left
        if left > 1 and (space := text.rfind(" ", stop - longest // 4, stop)) > start:
            stop = space
        piece = text[start:stop]
        if any(map(str.isalnum, piece)):
            yield Span(stop - len(piece.lstrip()), start + len(piece.rstrip()))
        start = stop
