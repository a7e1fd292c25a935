// Fast paths for the common calls of Luxon, whose general code is slow in an interpreter.
// Each passes any other argument to Luxon. tests/javascript/test_luxon_fast_paths.py compares both.
({ loadLibrary, getClock }) => {
  const MINUTE_MS = 60_000;
  const DAY_MS = 86_400_000;
  // The years 1000 to 9999.
  const MIN_TIMESTAMP = -30_610_224_000_000;
  const MAX_TIMESTAMP = 253_402_214_400_000;
  const MAX_CACHED_ZONES = 1000;
  const ISO_DATE_TIME = /^([1-9]\d\d\d)-(\d\d)-(\d\d)(?:T([01]\d|2[0-3]):([0-5]\d)(?::([0-5]\d)(\.\d{1,9})?)?(Z|[+-]\d\d:\d\d)?)?$/;
  // The months, days and milliseconds of each unit.
  const UNITS = { __proto__: null };
  for (const [unit, amounts] of Object.entries({
    ...{ year: [12, 0, 0], quarter: [3, 0, 0], month: [1, 0, 0], week: [0, 7, 0], day: [0, 1, 0] },
    ...{ hour: [0, 0, 60 * MINUTE_MS], minute: [0, 0, MINUTE_MS], second: [0, 0, 1000], millisecond: [0, 0, 1] },
  })) {
    UNITS[unit] = UNITS[`${unit}s`] = amounts;
  }
  const { floor, min } = Math;
  const { UTC } = Date;
  const { keys, freeze } = Object;

  const countDaysInMonth = (year, monthIndex) => (UTC(year, monthIndex + 1) - UTC(year, monthIndex)) / DAY_MS;

  // Resolves a local time as Luxon does: `offset` decides an ambiguous one, and a gap moves it forward.
  function convertLocalTime(localTime, offset, zone) {
    const second = zone.offset(localTime - offset * MINUTE_MS);
    const third = second === offset ? second : zone.offset(localTime - second * MINUTE_MS);
    return localTime - min(second, third) * MINUTE_MS;
  }

  // Returns the objects that all expressions now share, which the caller must freeze.
  function installFastPaths({ DateTime, Duration, Settings, IANAZone, FixedOffsetZone }) {
    const { prototype } = DateTime;
    const { fromISO, fromMillis } = DateTime;
    const { setZone, plus, minus, startOf } = prototype;
    const defaultLocale = fromMillis(0, { zone: "utc" }).loc;
    const scratchDate = new Date(0);
    const zonesByName = new Map();

    // An English locale fills no other cache, so it can be frozen once this getter has run.
    void defaultLocale.fastNumbers;
    const Locale = defaultLocale.constructor;
    const createLocale = Locale.create;
    Locale.create = (name, numbering, calendar, week, defaultToEnglish) =>
      (name && name !== "en-US") || numbering || calendar || week ? createLocale(name, numbering, calendar, week, defaultToEnglish) : defaultLocale;

    const { normalizeUnit } = Duration;
    const normalizedUnits = new Map(keys(UNITS).map((unit) => [unit, normalizeUnit(unit)]));
    Duration.normalizeUnit = (unit) => normalizedUnits.get(unit) ?? normalizeUnit(unit);

    // Returns undefined if `timestamp` is outside the range of the fast paths.
    function createDateTime(timestamp, zone, locale) {
      if (!(timestamp > MIN_TIMESTAMP && timestamp < MAX_TIMESTAMP)) return undefined;
      const offset = zone.offset(timestamp);
      const localTime = scratchDate.setTime(timestamp + offset * 60 * 1000);
      const time = (localTime - floor(localTime / DAY_MS) * DAY_MS) | 0;
      const fields = {
        year: scratchDate.getUTCFullYear(),
        month: scratchDate.getUTCMonth() + 1,
        day: scratchDate.getUTCDate(),
        hour: (time / 3_600_000) | 0,
        minute: ((time / 60_000) | 0) % 60,
        second: ((time / 1000) | 0) % 60,
        millisecond: time % 1000,
      };
      return { __proto__: prototype, ts: timestamp, _zone: zone, loc: locale, invalid: null, weekData: null, localWeekData: null, c: fields, o: offset, isLuxonDateTime: true };
    }

    // Returns the valid zone that Luxon gives to `name`, unless that depends on the workflow.
    function findZone(name) {
      let zone = zonesByName.get(name);
      if (zone === undefined && typeof name === "string" && name.toLowerCase() !== "default") {
        zone = fromMillis(0, { zone: name }).zone;
        if (!zone.isValid || !(zone instanceof IANAZone || zone instanceof FixedOffsetZone)) return undefined;
        if (zonesByName.size > MAX_CACHED_ZONES) zonesByName.clear();
        zonesByName.set(name, freeze(zone));
      }
      return zone;
    }

    function findZoneOption(options) {
      if (options !== undefined) return options?.zone && keys(options).length === 1 ? findZone(options.zone) : undefined;
      const zone = Settings.defaultZone;
      return zone.isValid ? zone : undefined;
    }

    // Historical offsets have seconds, and Luxon's floating-point rounding of them is not repeated here.
    const isOrdinary = (date) => date.invalid === null && date.o % 1 === 0 && date.ts % 1 === 0 && date.c.year > 1000;
    const requireOrdinary = (date) => (date?.o % 1 === 0 ? date : undefined);

    function parseIso(text, zone) {
      const match = zone && typeof text === "string" && ISO_DATE_TIME.exec(text);
      if (!match) return undefined;
      const { 1: year, 2: month, 3: day, 4: hour = 0, 5: minute = 0, 6: second = 0, 7: fraction = 0, 8: suffix } = match;
      if (month < 1 || month > 12 || day < 1 || (day > 28 && day > countDaysInMonth(+year, month - 1))) return undefined;
      const localTime = UTC(year, month - 1, day, hour, minute, second, floor(fraction * 1000));
      if (suffix === undefined) return requireOrdinary(createDateTime(convertLocalTime(localTime, zone.offset(getClock()), zone), zone, defaultLocale));
      const offset = suffix === "Z" ? 0 : (suffix[0] === "-" ? -1 : 1) * (suffix.slice(1, 3) * 60 + +suffix.slice(4));
      return createDateTime(localTime - offset * MINUTE_MS, zone, defaultLocale);
    }

    function addDuration(date, duration, sign) {
      if (!isOrdinary(date)) return undefined;
      if (typeof duration === "number") duration = { milliseconds: duration };
      if (duration?.constructor !== Object) return undefined;
      let months = 0, days = 0, milliseconds = 0;
      const units = keys(duration);
      for (let index = 0; index < units.length; index++) {
        const amounts = UNITS[units[index]];
        const amount = duration[units[index]];
        // Luxon keeps only one of `day` and `days`.
        if (!amounts || typeof amount !== "number" || (amount | 0) !== amount || `${units[index]}s` in duration) return undefined;
        months += sign * amount * amounts[0];
        days += sign * amount * amounts[1];
        milliseconds += sign * amount * amounts[2];
      }
      const { year, month, day, hour, minute, second, millisecond } = date.c;
      const monthIndex = month - 1 + months;
      const clampedDay = day > 28 && months ? min(day, countDaysInMonth(year, monthIndex)) : day;
      const localTime = UTC(year, monthIndex, clampedDay + days, hour, minute, second, millisecond);
      if (!(localTime > MIN_TIMESTAMP && localTime < MAX_TIMESTAMP)) return undefined;
      const timestamp = convertLocalTime(localTime, date.o, date._zone) + milliseconds;
      return timestamp % 1 === 0 ? requireOrdinary(createDateTime(timestamp, date._zone, date.loc)) : undefined;
    }

    function truncateToUnit(date, unit) {
      const amounts = typeof unit === "string" && UNITS[unit];
      if (!amounts || !isOrdinary(date)) return undefined;
      const { 0: months, 1: days, 2: milliseconds } = amounts;
      const { year, month, day } = date.c;
      let localTime;
      if (months) localTime = UTC(year, month - 1 - ((month - 1) % months));
      else if (days) localTime = UTC(year, month - 1, days === 1 ? day : day + 1 - date.weekday);
      else localTime = floor((date.ts + date.o * MINUTE_MS) / milliseconds) * milliseconds;
      return requireOrdinary(createDateTime(convertLocalTime(localTime, date.o, date._zone), date._zone, date.loc));
    }

    DateTime.fromISO = (text, options) => parseIso(text, findZoneOption(options)) ?? fromISO(text, options);
    DateTime.fromMillis = (timestamp, options) => {
      const zone = typeof timestamp === "number" && findZoneOption(options);
      return (zone && createDateTime(timestamp, zone, defaultLocale)) || fromMillis(timestamp, options);
    };
    DateTime.now = () => DateTime.fromMillis(getClock());
    prototype.setZone = function (name, options) {
      const zone = options === undefined && this.invalid === null && findZone(name);
      if (zone && zone.equals(this._zone)) return this;
      return (zone && createDateTime(this.ts, zone, this.loc)) || setZone.call(this, name, options);
    };
    prototype.plus = function (duration) {
      return addDuration(this, duration, 1) ?? plus.call(this, duration);
    };
    prototype.minus = function (duration) {
      return addDuration(this, duration, -1) ?? minus.call(this, duration);
    };
    prototype.startOf = function (unit, options) {
      return (options === undefined && truncateToUnit(this, unit)) || startOf.call(this, unit, options);
    };

    const { cacheFormats, cacheParsers, cacheZoneNames } = loadLibrary("luxon-formats");
    cacheFormats(DateTime);
    cacheParsers(DateTime);
    cacheZoneNames(IANAZone);
    return [defaultLocale];
  }

  return { installFastPaths };
};
