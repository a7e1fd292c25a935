// `toLocale*String` of dates: the options of ECMA-402, as an ICU date pattern.
({ callNativeFunction, loadLibrary, throwUnsupported, checkOptions }) => {
  const { resolveLocale, mapOption } = loadLibrary("locales");
  const { resolveZone } = loadLibrary("time-zones");
  const getNumericSymbols = (letter) => ({ numeric: letter, "2-digit": letter.repeat(2) });
  const getNameSymbols = (letter) => ({ short: letter.repeat(3), long: letter.repeat(4), narrow: letter.repeat(5) });
  const STYLES = { full: "full", long: "long", medium: "medium", short: "short" };
  const HOUR_CYCLES = { h11: "K", h12: "h", h23: "H", h24: "k" };
  const DATE_FIELDS = ["weekday", "year", "month", "day"];
  const TIME_FIELDS = ["hour", "minute", "second", "fractionalSecondDigits"];
  const FIELDS = ["era", ...DATE_FIELDS, ...TIME_FIELDS, "timeZoneName"];
  const OPTIONS = [...FIELDS, "timeZone", "hour12", "hourCycle", "dateStyle", "timeStyle"];
  const [DEFAULT_DATE, DEFAULT_TIME] = [DATE_FIELDS.slice(1), TIME_FIELDS.slice(0, 3)];
  const MAX_CACHED_FORMATTERS = 500;

  const getSkeletonSymbols = (hourLetter) => ({
    era: getNameSymbols("G"),
    weekday: { ...getNameSymbols("E"), short: "E" },
    year: getNumericSymbols("y"),
    month: { ...getNumericSymbols("M"), ...getNameSymbols("M") },
    day: getNumericSymbols("d"),
    hour: getNumericSymbols(hourLetter),
    minute: getNumericSymbols("m"),
    second: getNumericSymbols("s"),
    fractionalSecondDigits: { 1: "S", 2: "SS", 3: "SSS" },
    timeZoneName: { short: "z", long: "zzzz", shortOffset: "O", longOffset: "OOOO", shortGeneric: "v", longGeneric: "vvvv" },
  });

  function getStylePattern(locale, options) {
    if (FIELDS.some((field) => options[field] !== undefined)) {
      throw new TypeError("`dateStyle` and `timeStyle` cannot be combined with single fields");
    }
    if (options.timeStyle && (options.hour12 ?? options.hourCycle) !== undefined) {
      throwUnsupported("`timeStyle` with `hour12` or `hourCycle`", "Give `hour` and `minute`");
    }
    return callNativeFunction("getStylePattern", locale, mapOption(options, "dateStyle", STYLES) ?? null, mapOption(options, "timeStyle", STYLES) ?? null);
  }

  // `defaultFields` are added unless `options` has one of `requiredFields`.
  function getFieldPattern(locale, options, requiredFields, defaultFields) {
    const fields = { ...options };
    if (requiredFields.every((field) => fields[field] === undefined)) for (const field of defaultFields) fields[field] = "numeric";
    const { hour12 } = options;
    const hourLetter = hour12 === undefined ? mapOption(options, "hourCycle", HOUR_CYCLES) : hour12 ? "h" : "H";
    const symbols = getSkeletonSymbols(hourLetter ?? "j");
    return callNativeFunction("getSkeletonPattern", locale, FIELDS.map((field) => mapOption(fields, field, symbols[field]) ?? "").join(""));
  }

  // Returns the methods of `Intl.DateTimeFormat`. Options outside `OPTIONS` are ignored.
  function createFormatter(requestedLocale, options, requiredFields = [...DATE_FIELDS, ...TIME_FIELDS], defaultFields = DEFAULT_DATE) {
    const locale = resolveLocale(requestedLocale);
    const { timeZone = "UTC" } = options;
    const zone = resolveZone(String(timeZone));
    if (zone === null) throw new RangeError(`Invalid time zone specified: ${timeZone}`);
    const hasStyle = (options.dateStyle ?? options.timeStyle) !== undefined;
    const pattern = hasStyle ? getStylePattern(locale, options) : getFieldPattern(locale, options, requiredFields, defaultFields);

    function formatToParts(date) {
      const [text, fields] = callNativeFunction("formatDateParts", locale, pattern, zone, date.getTime());
      const parts = [];
      let index = 0;
      for (const [type, start, end] of fields) {
        if (start > index) parts.push({ type: "literal", value: text.slice(index, start) });
        parts.push({ type, value: text.slice(start, end) });
        index = end;
      }
      if (index < text.length) parts.push({ type: "literal", value: text.slice(index) });
      return parts;
    }

    function resolvedOptions() {
      const hourLetter = /[hHkK]/.exec(pattern.replace(/'[^']*'/g, ""))?.[0];
      const hour12 = hourLetter && "hK".includes(hourLetter);
      return { locale, calendar: "gregory", numberingSystem: "latn", timeZone: zone, hour12 };
    }

    return {
      // Node and browsers put a plain space before AM and PM, where ICU has U+202F.
      format: (date) => callNativeFunction("formatDate", locale, pattern, zone, date.getTime()).replaceAll("\u202f", " "),
      formatRange: (start, end) => callNativeFunction("formatDateRange", locale, pattern, zone, start.getTime(), end.getTime()),
      formatToParts,
      resolvedOptions,
    };
  }

  function createMethod(name, requiredFields, defaultFields, rejectedOption) {
    const formatters = new Map();
    const knownOptions = OPTIONS.filter((option) => option !== rejectedOption);
    return (date, locale, options = {}) => {
      if (Number.isNaN(Date.prototype.getTime.call(date))) return "Invalid Date";
      checkOptions(name, options, knownOptions);
      const key = `${resolveLocale(locale)} ${OPTIONS.map((option) => `${typeof options[option]} ${options[option]}`)}`;
      if (formatters.size > MAX_CACHED_FORMATTERS) formatters.clear();
      if (!formatters.has(key)) formatters.set(key, createFormatter(locale, options, requiredFields, defaultFields));
      return formatters.get(key).format(date);
    };
  }

  return {
    toLocaleString: createMethod("toLocaleString", [...DATE_FIELDS, ...TIME_FIELDS], [...DEFAULT_DATE, ...DEFAULT_TIME]),
    toLocaleDateString: createMethod("toLocaleDateString", DATE_FIELDS, DEFAULT_DATE, "timeStyle"),
    toLocaleTimeString: createMethod("toLocaleTimeString", TIME_FIELDS, DEFAULT_TIME, "dateStyle"),
    createFormatter,
    OPTIONS,
  };
};
