"""The words of many texts at once.

Arrow cuts the texts at white space, and the pattern reads each distinct chunk only once: IMDB's 4.6 million chunks
have 230,000 forms.
"""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex

from seqviz.data.words import HTML_BREAK, WORD, spelling, well_formed

BATCH = 2_000  # texts that one thread cuts at a time

# In ASCII a grapheme is one character and no script is unspaced, so `re` finds the same words, three times as fast.
_ASCII_WORD_OR_END = re.compile(r"\n|" + WORD.pattern.replace(r"\X", "."), re.IGNORECASE | re.ASCII)


class Words(NamedTuple):
    spellings: list[str]  # each distinct word once
    batches: list[tuple[np.ndarray, np.ndarray]]  # all its words as indices into `spellings`, and its texts' offsets

    def counts(self) -> dict[str, int]:
        total = np.zeros(len(self.spellings), np.int64)
        for indices, _ in self.batches:
            total += np.bincount(indices, minlength=len(total))
        return dict(zip(self.spellings, total.tolist(), strict=True))

    def encoded(self, ids: np.ndarray) -> Iterator[np.ndarray]:
        """Each text's words, given an id for each spelling."""
        for indices, offsets in self.batches:
            flat = ids.take(indices)
            yield from (flat[start:end] for start, end in pairwise(offsets.tolist()))


@lru_cache(maxsize=1)  # the training texts are asked for twice in a row: to count their words, then to encode them
def words_of(texts: tuple[str, ...], pattern: regex.Pattern[str], html_breaks: bool) -> Words:
    """`pattern` is `WORD`, or `with_unspaced` of it."""
    if not texts:
        return Words([], [])
    batches = [texts[start : start + BATCH] for start in range(0, len(texts), BATCH)]
    with ThreadPoolExecutor(min(4, pa.cpu_count())) as threads:
        run = threads.map if len(batches) > 1 else map
        coded, offsets = zip(*run(partial(_chunks, html_breaks=html_breaks), batches), strict=True)
        chunks = pa.chunked_array(coded).unify_dictionaries().chunks
        spellings, words = _read(chunks[0].dictionary.to_pylist(), pattern)
        return Words(spellings, list(run(partial(_gather, words), chunks, offsets)))


def _chunks(texts: tuple[str, ...], html_breaks: bool) -> tuple[pa.DictionaryArray, np.ndarray]:
    """The chunks of all the texts in a row, and the offsets of the texts among them."""
    column = pa.array(list(map(well_formed, texts)), pa.large_string())
    if html_breaks:
        column = pc.replace_substring_regex(column, HTML_BREAK.pattern, " ")
    chunks = pc.utf8_split_whitespace(column)
    return chunks.flatten().dictionary_encode(), chunks.offsets.to_numpy()


def _read(chunks: list[str], pattern: regex.Pattern[str]) -> tuple[list[str], pa.LargeBinaryArray]:
    """The distinct spellings, and each chunk's indices into them as bytes, which Arrow gathers faster than lists."""
    word_or_end = regex.compile(rf"\n|{pattern.pattern}", pattern.flags)
    matches: list[str] = []
    for is_ascii, lines in groupby(chunks, str.isascii):
        matches += (_ASCII_WORD_OR_END if is_ascii else word_or_end).findall("\n".join([*lines, ""]))
    typed = pa.array(matches, pa.large_string())
    at_end = pc.equal(typed, "\n").to_numpy(zero_copy_only=False)
    words, spellings = typed.filter(~at_end).dictionary_encode(), dict[str, int]()
    index = [spellings.setdefault(spelling(word), len(spellings)) for word in words.dictionary.to_pylist()]
    indices = np.array(index, np.int32)[words.indices.to_numpy()]
    offsets = np.append(0, np.cumsum(~at_end)[at_end]) * indices.itemsize
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(indices)]
    return list(spellings), pa.Array.from_buffers(pa.large_binary(), len(chunks), buffers)


def _gather(words: pa.Array, chunks: pa.DictionaryArray, texts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The indices of a batch's words, and the texts' offsets among them. `texts` are those among `chunks`."""
    _, offsets, content = words.take(chunks.indices).buffers()
    bounds = np.frombuffer(offsets, np.int64)[texts] // np.int32().itemsize
    return np.frombuffer(content, np.int32, bounds[-1]), bounds
