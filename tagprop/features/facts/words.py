"""What the owner has written of a photo: its folder, its file's name, and its title and caption."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from tagprop.compiled import Array, Mask
from tagprop.features.facts.common_words import is_common
from tagprop.features.facts.protocol import FactKind, Name, one_token_each
from tagprop.neighbours.facts import Tokens
from tagprop.store.catalog.facts import folded

_MAX_WORDS_OF_A_NAME = 4


def _words(column: str, facts: pa.Table) -> Tokens:
    """Numbers are left out. In a file's name they only count the photos."""
    texts = folded(facts[column]).to_pylist()
    return [[word for word in (text or "").split() if word.isalpha() or not word.isascii()] for text in texts]


class WrittenNames:
    """A name matches consecutive words of a caption or a path. Its absence there says nothing.

    Not every photo in `beach trip` shows a beach. So in a path, an ordinary word must be all that one folder
    or file is called, apart from numbers.
    """

    def __init__(self, column: str, names: Sequence[Name]) -> None:
        self._column, self._columns_of = column, defaultdict(list)
        for position, name in enumerate(names):
            self._columns_of[name.text].append(position)
        self.priors = np.array([0.9 * (len(name.text) > 1 and not name.text.isdecimal()) for name in names])

    def are_sure(self, facts: pa.Table) -> Mask:
        return np.zeros(len(self.priors), bool)

    def matches(self, facts: pa.Table) -> Array:
        written = [text or "" for text in facts[self._column].to_pylist()]
        values, of_image = np.unique(np.array(written, object), return_inverse=True)
        parts = [[text] if self._column == "caption" else text.split("/") for text in values]
        texts = iter(folded([part for of_value in parts for part in of_value]).to_pylist())
        found = np.zeros((len(values), len(self.priors)), np.int8)
        for row, of_value in zip(found, parts, strict=True):
            for phrase in (phrase for _ in of_value for phrase in self._phrases(next(texts))):
                if phrase in self._columns_of:
                    row[self._columns_of[phrase]] = 1
        return found[of_image]

    def _phrases(self, text: str) -> Iterator[str]:
        yield " ".join(re.sub("[0-9]+", " ", text).split())
        words = text.split()
        for first, word in enumerate(words):
            if self._column == "caption" or (word in self._columns_of and not is_common(word)):
                yield word
            for stop in range(first + 2, min(first + _MAX_WORDS_OF_A_NAME, len(words)) + 1):
                yield " ".join(words[first:stop])


FOLDER = FactKind(
    "folder",
    "folder",
    lambda facts: one_token_each(facts["folder"]),
    lambda _: "in the same folder as",
    prior=0.03,
    is_written=True,
    matcher=partial(WrittenNames, "folder"),
    matched="in a folder whose name says {}",
)
FILE_NAME = FactKind(
    "file name",
    "file_name",
    partial(_words, "file_name"),
    lambda _: "named like",
    prior=0.005,
    is_written=True,
    matcher=partial(WrittenNames, "file_name"),
    matched="in a file whose name says {}",
)
CAPTION = FactKind(
    "caption",
    "caption",
    partial(_words, "caption"),
    lambda _: "captioned like",
    prior=0.02,
    reaches=(0.5, 0.9),
    is_written=True,
    matcher=partial(WrittenNames, "caption"),
    matched="captioned with {}",
)
