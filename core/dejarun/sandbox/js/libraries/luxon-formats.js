// Caches the parsed patterns of `toFormat` and `fromFormat`, and the text that Luxon gives each token.
({ loadLibrary }) => {
  const { getOffsetInterval } = loadLibrary("time-zones");
  const MAX_CACHED_PATTERNS = 500;
  const MAX_CACHED_ZONE_NAMES = 10_000;
  // The field that alone determines the text of a token, by the token's letter.
  const FIELDS = {
    ...{ y: "year", M: "month", L: "month", q: "month", d: "day", E: "weekday", c: "weekday" },
    ...{ H: "hour", h: "hour", a: "hour", m: "minute", s: "second", S: "millisecond", u: "millisecond" },
  };
  const TOKEN = /'([^']*)('?)|([^])\3*/g;

  function cacheFormats(DateTime) {
    const { toFormat } = DateTime.prototype;
    const patternsByLocale = new Map();

    function compileToken({ 0: token, 1: quoted, 2: closingQuote }, locale) {
      if (quoted !== undefined) return quoted || closingQuote;
      if (!/^[a-z]/i.test(token)) return token;
      const field = FIELDS[token[0]];
      if (field === undefined) return (date) => toFormat.call(date, token);
      // A text is computed from its key alone, so it does not depend on the date that first needed it.
      const formatValue = (value) => toFormat.call(DateTime.utc(2024, { locale }).set({ [field]: value }), token);
      const texts = new Map();
      return (date) => {
        const value = field === "weekday" ? date.weekday : date.c[field];
        let text = texts.get(value);
        if (text === undefined) texts.set(value, (text = formatValue(value)));
        return text;
      };
    }

    DateTime.prototype.toFormat = function (pattern, options) {
      const { c: fields, loc: locale } = this;
      // Before 1583, ICU's names follow the Julian calendar.
      const isCacheable = fields?.year > 1600 && fields.year < 9999 && !locale.numberingSystem && !locale.outputCalendar;
      if (options !== undefined || typeof pattern !== "string" || !isCacheable) {
        return toFormat.call(this, pattern, options);
      }
      const localeName = `${locale.locale}`;
      let patterns = patternsByLocale.get(localeName);
      if (patterns === undefined || patterns.size > MAX_CACHED_PATTERNS) {
        if (patternsByLocale.size > MAX_CACHED_PATTERNS) patternsByLocale.clear();
        patternsByLocale.set(localeName, (patterns = new Map()));
      }
      let parts = patterns.get(pattern);
      if (parts === undefined) patterns.set(pattern, (parts = Array.from(pattern.matchAll(TOKEN), (match) => compileToken(match, localeName))));
      let text = "";
      for (let index = 0; index < parts.length; index++) {
        const part = parts[index];
        text += typeof part === "function" ? part(this) : part;
      }
      return text;
    };
  }

  function cacheParsers(DateTime) {
    const { fromFormat, buildFormatParser, fromFormatParser } = DateTime;
    const parsers = new Map();

    DateTime.fromFormat = (text, pattern, options) => {
      const isCacheable = typeof text === "string" && typeof pattern === "string" && options !== null;
      if (!isCacheable || options?.locale || options?.numberingSystem) return fromFormat(text, pattern, options);
      if (parsers.size > MAX_CACHED_PATTERNS) parsers.clear();
      if (!parsers.has(pattern)) parsers.set(pattern, buildFormatParser(pattern));
      const date = fromFormatParser(text, parsers.get(pattern), options);
      // The explanation of an invalid date differs between the two functions.
      return date.isValid ? date : fromFormat(text, pattern, options);
    };
  }

  // A zone's name, such as EST, is cached for an interval of one offset if both ends have that name.
  function cacheZoneNames(IANAZone) {
    const { prototype } = IANAZone;
    const { offsetName } = prototype;
    const names = new Map();

    prototype.offsetName = function (timestamp, options) {
      const { zoneName } = this;
      const { format, locale } = options;
      // Only the zones of `IANAZone.create` are frozen.
      const isCacheable = Object.isFrozen(this) && this.valid && [zoneName, format, locale].every((part) => typeof part === "string");
      const interval = isCacheable && getOffsetInterval(zoneName, timestamp);
      if (!interval) return offsetName.call(this, timestamp, options);
      const key = `${zoneName}\n${interval[0]}\n${format}\n${locale}`;
      if (!names.has(key)) {
        if (names.size > MAX_CACHED_ZONE_NAMES) names.clear();
        const [first, last] = [interval[0], interval[1] - 1].map((end) => offsetName.call(IANAZone.create(zoneName), end, { format, locale }));
        names.set(key, first === last ? first : null);
      }
      return names.get(key) ?? offsetName.call(this, timestamp, options);
    };
  }

  return { cacheFormats, cacheParsers, cacheZoneNames };
};
