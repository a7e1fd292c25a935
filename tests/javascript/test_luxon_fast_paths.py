"""The fast paths and caches around Luxon give the dates and texts that Luxon itself gives.

An extra options object, or a Duration in place of a plain object, selects Luxon's own code.
"""

import json
import random
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.runs import run_to_output

ZONES = [
    *("Europe/Berlin", "America/New_York", "Australia/Lord_Howe", "Asia/Kathmandu", "utc"),
    *(
        "America/Sao_Paulo",
        "Pacific/Apia",
        "Africa/Monrovia",
        "UTC+3",
        "default",
        "local",
        "No/Zone",
    ),
]
# Each is near a transition of one of ZONES, the end of a month, or the limit of a fast path.
INSTANTS = [
    *("2024-03-31T01:00", "2024-10-27T01:00", "2024-03-10T07:00", "2024-11-03T06:00"),
    *("2018-11-04T03:00", "2011-12-30T10:00", "2024-04-06T15:00", "2024-02-29T12:00"),
    *("2023-01-31T23:00", "1972-01-07T00:44", "1969-12-31T23:59", "1893-04-01T00:00"),
    *("1000-01-02T00:00", "9999-12-29T00:00"),
]
UNITS = ["year", "quarters", "month", "weeks", "day", "days", "hours", "minute", "milliseconds"]
TOKENS = [
    *("yyyy", "yy", "y", "M", "MM", "MMM", "MMMM", "LLLL", "d", "dd", "ddd", "EEE", "cccc", "c"),
    *("H", "hh", "a", "mm", "s", "SSS", "u", "uu", "q", "ZZ", "z", "WW", "o", "x", "t", "G"),
    *("-", " ", "'at'", "''", "'", "é", "::"),
]
COMPARE = """
const {text, zone, duration, unit, pattern, locale} = $json
const describe = (compute) => {
  try {
    const value = compute()
    if (typeof value === "string") return value
    return [Object.keys(value), value.ts, value.c, value.o, value.zoneName, value.locale, value.invalid]
  } catch (error) { return error.message }
}
const base = DateTime.fromISO(text, {}), date = base.setZone(zone, {})
const local = date.setLocale(locale), format = "yyyy-MM-dd'T'HH:mm"
const pairs = [
  [() => DateTime.fromISO(text), () => base],
  [() => DateTime.fromISO(text, {zone}), () => DateTime.fromISO(text, {zone, setZone: false})],
  [() => DateTime.fromMillis(base.ts, {zone}), () => DateTime.fromMillis(base.ts, {zone, x: 1})],
  [() => DateTime.fromFormat(text.slice(0, 16), format, {zone}),
   () => DateTime.fromFormat(text.slice(0, 16), format, {zone, locale: "en-US"})],
  [() => base.setZone(zone), () => date],
  [() => date.plus(duration), () => date.plus(Duration.fromObject(duration))],
  [() => date.minus(duration), () => date.minus(Duration.fromObject(duration))],
  [() => date.startOf(unit), () => date.startOf(unit, {})],
  [() => local.toFormat(pattern), () => local.toFormat(pattern, {})],
  [() => local.toFormat("ZZZZZ"), () => date.zone.type !== "iana" || !date.isValid ? local.toFormat("ZZZZZ")
    : new date.zone.constructor(zone).offsetName(date.ts, {format: "long", locale})],
]
const [actual, expected] = [0, 1].map((side) => pairs.map((pair) => describe(pair[side])))
return {actual, expected, isValid: date.isValid}
"""


def generate_case(rng):
    instant = datetime.fromisoformat(rng.choice(INSTANTS)).replace(tzinfo=UTC)
    instant += timedelta(minutes=30 * rng.randint(-8, 8), days=rng.choice([0, 0, -1, 1]))
    text = instant.isoformat()[: rng.choice([10, 16, 19, 19])]
    if len(text) == 19:
        text += rng.choice(["", ".5", ".029", ".123456789"])
    if len(text) > 10:
        text += rng.choice(["", "", "Z", "Z", "+05:45", "-00:30"])
    if rng.random() < 0.05:
        text = text[:5] + rng.choice(["02-30", "13-01", "04-00"]) + text[10:]
    return {
        "text": text,
        "zone": rng.choice(ZONES),
        "duration": {
            u: rng.choice([0, 1, 1, -1, 13, 0.5]) for u in rng.sample(UNITS, rng.randrange(3))
        },
        "unit": rng.choice(UNITS),
        "pattern": "".join(rng.choices(TOKENS, k=4)),
        "locale": rng.choice(["en-US", "en-US", "de", "ru", "ja"]),
    }


@pytest.mark.parametrize("seed", [1, 2])
async def test_fast_paths_equal_luxon(project, write_workflow, seed):
    rng = random.Random(seed)
    cases = [generate_case(rng) for _ in range(400)]
    node = {"type": "code", "timeout": "2m", "config": {"mode": "each", "source": COMPARE}}

    outputs = await run_to_output(project, write_workflow(f"it: {json.dumps(node)}"), cases)

    for case, output in zip(cases, outputs, strict=True):
        assert output["actual"] == output["expected"], case
    assert sum(output["isValid"] for output in outputs) > len(cases) / 2


async def test_shared_locale_cannot_be_changed(project, write_workflow):
    source = "return {isChanged: Reflect.set($now.loc, 'locale', 'de'), locale: $now.locale}"
    node = json.dumps({"type": "code", "config": {"source": source}})

    outputs = await run_to_output(project, write_workflow(f"it: {node}"), {})

    assert outputs == [{"isChanged": False, "locale": "en-US"}]
