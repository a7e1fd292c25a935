"""Time zone names as Node accepts them, and their UTC offsets from the tz database."""

from __future__ import annotations

from bisect import bisect_left
from datetime import UTC, datetime, timedelta
from functools import cache, lru_cache
from zoneinfo import ZoneInfo

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# datetime covers the years 1 to 9999. Later dates repeat with the 400-year Gregorian cycle.
_MIN_SECONDS, _MAX_SECONDS = -62_000_000_000, 253_000_000_000
_CYCLE_SECONDS = 146_097 * 86_400
# The shortest interval between two transitions in the tz database is almost four days.
_SAMPLE_SECONDS = 2 * 86_400
# Files in the system's zoneinfo directory that are not time zones.
_EXCLUDED_PREFIXES = ("localtime", "posix", "right/", "Factory")


@lru_cache(maxsize=1024)
def resolve_zone(name: str) -> str | None:
    """Returns the tz database key for `name`, which may be in any case or an alias such as PST."""
    if _is_zone_key(name):
        return name
    return next(filter(_is_zone_key, _list_icu_zones().get(name.lower(), ())), None)


def _is_zone_key(name: str) -> bool:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        return False
    return not name.startswith(_EXCLUDED_PREFIXES)


@cache
def _list_icu_zones() -> dict[str, tuple[str, str]]:
    """Maps each lower-case ICU zone ID to the ID and its canonical ID."""
    from ctypes import c_char_p

    from dejarun.sandbox import icu

    zones = {}
    enumeration = icu.Handle("ucal_openTimeZones", close_function="uenum_close")
    while encoded_id := icu.call("uenum_next", enumeration, None, result_type=c_char_p):
        zone_id = encoded_id.decode()
        canonical_id = icu.call_for_text(
            "ucal_getCanonicalTimeZoneID", zone_id, icu.NUL_TERMINATED, trailing=(None,)
        )
        zones[zone_id.lower()] = (zone_id, canonical_id)
    return zones


def get_offset_seconds(key: str, timestamp: int) -> int:
    """Return the UTC offset of zone `key` at `timestamp`, in seconds since the epoch."""
    if timestamp > _MAX_SECONDS:
        timestamp = _MAX_SECONDS - (_MAX_SECONDS - timestamp) % _CYCLE_SECONDS
    instant = _EPOCH + timedelta(seconds=max(timestamp, _MIN_SECONDS))
    return int((instant.astimezone(ZoneInfo(key)).utcoffset() or timedelta()).total_seconds())


def list_zone_offsets(key: str, start: int, end: int) -> list[tuple[int, int]]:
    """Returns (timestamp, offset) in seconds, for `start` and each transition up to `end`."""
    offsets = [(start, get_offset_seconds(key, start))]
    for sample in range(start, end, _SAMPLE_SECONDS):
        offset = get_offset_seconds(key, sample + _SAMPLE_SECONDS)
        if offset != offsets[-1][1]:
            offsets.append((_find_transition(key, sample, offset), offset))
    return offsets


def _find_transition(key: str, start: int, new_offset: int) -> int:
    timestamps = range(start, start + _SAMPLE_SECONDS)
    return start + bisect_left(
        timestamps, True, key=lambda timestamp: get_offset_seconds(key, timestamp) == new_offset
    )
