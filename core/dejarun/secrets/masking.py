"""Detection and masking of secret values in text, bytes and JSON, in any common encoding."""

from __future__ import annotations

import re
from base64 import b64encode
from collections.abc import Iterator
from functools import cached_property

from dejarun.common.items import Json, decode_json, encode_json

_ALPHANUMERIC = re.compile(rb"[A-Za-z0-9]+")
_JSON_SCALAR = re.compile(rb'"(?:[^"\\]++|\\.)*+"|-?\d[-+.\deE]*+')
_NAMED_ESCAPES = {
    "\n": r"\\+n",
    "\r": r"\\+r",
    "\t": r"\\+t",
    " ": r"\+",
    "&": "&amp;",
    "<": "&lt;",
    ">": "&gt;",
    '"': "&quot;",
    "'": "&apos;",
}
_URL_SAFE = {"+": "-", "/": "_"}


def format_marker(name: str) -> str:
    return f"[secret:{name}]"


class _SecretEncoding:
    """A pattern for a secret in plain text or base64, with or without escaped punctuation."""

    def __init__(self, name: str, text: str, *, in_base64: bool = False, ending: str = "") -> None:
        self.name = name
        self.text = text
        self._in_base64 = in_base64
        self._ending = ending
        # Letters and digits are never escaped, so a substring search for them rejects most data.
        self.anchor: bytes = max(_ALPHANUMERIC.findall(_encode_utf8(text)), key=len, default=b"")

    @cached_property
    def pattern(self) -> re.Pattern[bytes]:
        ending = "".join(
            f"(?:{self._build_character_pattern(character)})?" for character in self._ending
        )
        return re.compile(
            _encode_utf8("".join(map(self._build_character_pattern, self.text)) + ending)
        )

    def _build_character_pattern(self, character: str) -> str:
        if character.isascii() and character.isalnum():
            return character
        code, units = ord(character), character.encode("utf-16-be", "surrogatepass").hex()
        escapes = [
            "".join(f"%(?:25)?{byte:02x}" for byte in _encode_utf8(character)),
            "".join(
                rf"\\{{1,4}}u{units[offset : offset + 4]}" for offset in range(0, len(units), 4)
            ),
            f"&#x0*{code:x};|&#0*{code};",
        ]
        plain = [re.escape(character)]
        if character in "/\"'\\":
            plain.insert(0, r"\\{1,3}" + plain[0])
        if named := _NAMED_ESCAPES.get(character):
            plain.insert(0, named.replace(r"\\+", r"\\{1,4}"))
        if self._in_base64 and character in _URL_SAFE:
            plain.append(_URL_SAFE[character])
        return f"(?:(?i:{'|'.join(escapes)})|{'|'.join(plain)})"


def _iter_encodings(name: str, value: str) -> Iterator[_SecretEncoding]:
    yield _SecretEncoding(name, value)
    data = _encode_utf8(value)
    # Inside longer base64 a value has three encodings, whose ends depend on adjacent bytes.
    for shift in range(3):
        text = b64encode(bytes(shift) + data).decode()
        start, end = -(-shift * 8 // 6), (shift + len(data)) * 8 // 6
        yield _SecretEncoding(name, text[start:end], in_base64=True, ending=text[end:])


class Masker:
    """Replaces secret values with markers, in linear time. With no secrets it does no work."""

    def __init__(self) -> None:
        self._by_value: dict[str, list[_SecretEncoding]] = {}
        self._encodings: list[_SecretEncoding] = []

    def add_secret(self, name: str, value: str) -> None:
        if value not in self._by_value:
            self._by_value[value] = encodings = list(_iter_encodings(name, value))
            # Longest first, since one secret may contain another.
            self._encodings = sorted(
                [*self._encodings, *encodings], key=lambda encoding: -len(encoding.text)
            )

    def remove_secret(self, value: str) -> None:
        removed = self._by_value.pop(value, ())
        self._encodings = [encoding for encoding in self._encodings if encoding not in removed]

    def refresh_secrets(self) -> None:
        """Register changed secret values before masking or searching. A hook for subclasses."""

    def _get_encodings(self) -> list[_SecretEncoding]:
        self.refresh_secrets()
        return self._encodings

    def find_secret_names(self, text: str) -> set[str]:
        """Return the names of the secrets that `text` contains."""
        data = _encode_utf8(text)
        return {
            encoding.name
            for encoding in self._find_candidates(data)
            if encoding.pattern.search(data)
        }

    def find_secret(self, text: str) -> tuple[str, int, int] | None:
        """Return the name, start and end offset of a secret in `text`, or None."""
        self.refresh_secrets()
        data = _encode_utf8(text)
        for encoding in self._find_candidates(data):
            if match := encoding.pattern.search(data):
                start, end = (len(_decode_utf8(data[:offset])) for offset in match.span())
                return encoding.name, start, end
        return None

    def mask_bytes(self, data: bytes) -> bytes:
        return _replace_secrets(data, self._get_encodings())

    def mask_text(self, text: str) -> str:
        if not self._get_encodings() or not (
            encodings := self._find_candidates(data := _encode_utf8(text))
        ):
            return text
        return _decode_utf8(_replace_secrets(data, encodings))

    def mask_json(self, value: Json) -> Json:
        """Mask the strings, keys and numbers of `value`. Return `value` if it has no secret."""
        if not self._get_encodings() or not (
            encodings := self._find_candidates(data := encode_json(value))
        ):
            return value
        if not any(encoding.pattern.search(data) for encoding in encodings):
            return value

        def mask_scalar(match: re.Match[bytes]) -> bytes:
            scalar = match.group()
            if not any(encoding.anchor in scalar for encoding in encodings):
                return scalar
            text = _encode_utf8(decode_json(scalar)) if scalar.startswith(b'"') else scalar
            replaced = _replace_secrets(text, encodings)
            return scalar if replaced == text else encode_json(_decode_utf8(replaced))

        return decode_json(_JSON_SCALAR.sub(mask_scalar, data))

    def _find_candidates(self, data: bytes) -> list[_SecretEncoding]:
        return [encoding for encoding in self._encodings if encoding.anchor in data]


def _replace_secrets(data: bytes, encodings: list[_SecretEncoding]) -> bytes:
    for encoding in encodings:
        if encoding.anchor in data:
            data = encoding.pattern.sub(format_marker(encoding.name).encode(), data)
    return data


def _encode_utf8(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _decode_utf8(data: bytes) -> str:
    return data.decode(errors="surrogatepass")
