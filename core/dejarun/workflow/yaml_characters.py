"""A workaround for the characters and escapes of YAML 1.2 and JSON that libyaml misreads."""

from __future__ import annotations

import re

from dejarun.common.items import decode_json

_YAML_1_1_LINE_BREAKS = "\x85\u2028\u2029"
_SURROGATE_PAIR = r"\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}"
_UNSUPPORTED = re.compile(rf"[{_YAML_1_1_LINE_BREAKS}]|{_SURROGATE_PAIR}")
_PRIVATE_USE = range(0xF0000, 0x110000)


class CharacterMask:
    """Replaces characters that libyaml misreads with private-use ones, preserving offsets."""

    def __init__(self, text: str) -> None:
        self.masked_text = text
        self._originals: dict[int, str] = {}
        if not _UNSUPPORTED.search(text):
            return
        used = set(map(ord, text))
        used.update(int(code, 16) for code in re.findall(r"\\U([0-9a-fA-F]{8})", text))
        used.update(ord(decode_json(f'"{pair}"')) for pair in re.findall(_SURROGATE_PAIR, text))
        unused = (code for code in _PRIVATE_USE if code not in used)
        self._originals = dict(zip(unused, "\\" + _YAML_1_1_LINE_BREAKS, strict=False))
        masks = {ord(original): code for code, original in self._originals.items()}
        self._masked_pair = re.compile(_SURROGATE_PAIR.replace(r"\\", r"\\".translate(masks)[0]))
        # An escaped backslash is matched first, so that it cannot start a surrogate pair.
        self.masked_text = re.sub(
            rf"\\\\|({_UNSUPPORTED.pattern})",
            lambda m: m[0].translate(masks) if m[1] else m[0],
            text,
        )

    def restore_scalar(self, value: str, style: str | None) -> str:
        """Restore the original characters in `value`, a scalar parsed from `masked_text`.

        Surrogate pair escapes are decoded only if `style` is double-quoted.
        """
        if not self._originals:
            return value
        if style == '"':
            value = self._masked_pair.sub(self._decode_pair, value)
        return value.translate(self._originals)

    def _decode_pair(self, match: re.Match[str]) -> str:
        return str(decode_json(f'"{match[0].translate(self._originals)}"'))
