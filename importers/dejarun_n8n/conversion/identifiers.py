"""Derives readable, unique identifiers from n8n's names."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Collection
from itertools import count

_MAX_LENGTH = 40


def create_slug(text: str, fallback: str, separator: str = "_", *, is_ascii: bool = False) -> str:
    """Return the words of `text` in lower case, or `fallback` if it has no letter."""
    text = unicodedata.normalize("NFKD" if is_ascii else "NFKC", text)
    if is_ascii:
        text = text.encode("ascii", "ignore").decode()
    words = re.findall(r"[^\W_]+", re.sub(r"['’]", "", text).lower())
    while len(words) > 1 and len(separator.join(words)) > _MAX_LENGTH:
        del words[-1 : -1 - max(1, len(words) - _MAX_LENGTH) : -1]
    slug = separator.join(words)[:_MAX_LENGTH]
    if any(character.isalpha() for character in slug):
        return slug
    return separator.join(filter(None, [fallback, slug]))


def make_unique(name: str, taken: Collection[str], separator: str = "_") -> str:
    candidates = (f"{name}{separator}{number}" if number > 1 else name for number in count(1))
    return next(candidate for candidate in candidates if candidate not in taken)


class IdAllocator:
    def __init__(self, n8n_names: Collection[str]) -> None:
        # `$('x')` prefers an id to a name, so no id may equal the name of another node.
        self._taken = {*n8n_names, "true", "false", "null"}
        self._available_names = set(n8n_names) - {"true", "false", "null"}

    def allocate_id(self, label: str, fallback: str = "node", *, is_n8n_name: bool = False) -> str:
        slug = create_slug(label, fallback)
        if is_n8n_name and slug == label and slug in self._available_names:
            self._available_names.remove(slug)
            return slug
        slug = make_unique(slug, self._taken)
        self._taken.add(slug)
        return slug
