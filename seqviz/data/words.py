"""The patterns that find the words of a text."""

import re
import unicodedata
from collections.abc import Iterable

import regex

_APOSTROPHES = "'’‘`´ʼ"
_NEGATED = "do|does|did|is|was|are|were|has|have|had|would|could|should|ca|wo|ai"
PLAIN = str.maketrans(dict.fromkeys(_APOSTROPHES, "'") | dict.fromkeys("“”„", '"') | dict.fromkeys("–—", "-"))

# "didn't" is "did" + "n't", so one token carries the negation of every verb, typed with any apostrophe or none.
WORD = regex.compile(
    rf"(?:{_NEGATED})(?=nt\b)|nt\b|can(?=not\b)|\w+?(?=n[{_APOSTROPHES}]t\b)|n[{_APOSTROPHES}]t\b"
    rf"|(?<=\w)[{_APOSTROPHES}](?:s|re|ve|ll|d|m)\b|\w+|\.{{3}}|(?=\S)\X",
    regex.IGNORECASE,
)

# Chinese, Japanese, and the scripts that Unicode groups with Thai: Lao, Khmer, Burmese and others.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ーｰ\p{Line_Break=Complex_Context}"
# A character with its marks. In Thai and Lao, also the vowels that are written before and after it.
_CLUSTER = rf"[เ-ไເ-ໄ]?(?=[{UNSPACED}])\X[ะาๅະາ]*"
_COMPOUND = regex.compile(rf"(?>{_CLUSTER}){{2,}}")

_SURROGATE = re.compile("[\ud800-\udfff]")
HTML_BREAK = re.compile(r"<[bB][rR] ?/?>")


def with_unspaced(pattern: regex.Pattern[str], vocabulary: Iterable[str] = ()) -> regex.Pattern[str]:
    """`pattern`, with scripts that have no spaces cut into the longest words of `vocabulary`, or else characters."""
    compounds = sorted((word for word in vocabulary if not word.isascii() and _COMPOUND.fullmatch(word)), key=len)
    longest = f"(?=[{UNSPACED}])(?:{'|'.join(reversed(compounds))})|" if compounds else ""
    spaced = pattern.pattern.replace(r"\w", rf"[^\W{UNSPACED}]")
    return regex.compile(f"{longest}{_CLUSTER}|{spaced}", pattern.flags)


def spelling(word: str) -> str:
    """The form under which a word is looked up."""
    if not word.isascii() or "`" in word:
        word = unicodedata.normalize("NFKC", word.translate(PLAIN))
    word = word.lower()
    return "n't" if word == "nt" else word


def well_formed(text: str) -> str:
    """Half an emoji, as a cut-off JSON string may hold, becomes the replacement character."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def without_html_breaks(text: str) -> str:
    """Each `<br />` becomes as many spaces, so that the words stay where they were."""
    return HTML_BREAK.sub(lambda tag: " " * len(tag[0]), text)
