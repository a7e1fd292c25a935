// n8n's extension methods of `Date` and `DateTime`. Each takes its receiver first.
({ loadLibrary }) => {
  const { throwExpressionError } = loadLibrary("n8n/errors");
  const { DateTime } = loadLibrary("n8n/luxon");
  const ABBREVIATIONS = { __proto__: null, ms: "millisecond", sec: "second", secs: "second", min: "minute", mins: "minute", hr: "hour", hrs: "hour" };
  const DIFF_UNIT = /^((millisecond|second|minute|hour|day|week|month|year)s?|quarters|weekNumber|yearDayNumber|weekday)$/;

  const toDateTime = (date) => (DateTime.isDateTime(date) ? date : DateTime.fromJSDate(date));
  const toMilliseconds = (date) => (DateTime.isDateTime(date) ? date.toMillis() : date.getTime());
  const normalizeUnit = (unit) => ABBREVIATIONS[unit] ?? String(unit).replace(/^((milli)?second|minute|hour|day|month|year)s$/, "$1");
  const buildDuration = (amount = 0, unit = "minutes") => ({ [normalizeUnit(unit)]: amount });

  // Returns the result of `transform` with the type of `date`.
  const transformDate = (date, transform) => (DateTime.isDateTime(date) ? transform(date) : transform(toDateTime(date)).toJSDate());
  const shiftDate = (name, date, args) => transformDate(date, (value) => value[name](args.length === 1 ? args[0] : buildDuration(...args)));

  function extract(date, part = "week") {
    // n8n counts this day in the server's time zone, which is UTC here.
    if (part === "yearDayNumber") return toDateTime(date).toUTC().ordinal;
    return toDateTime(date).get(part === "week" ? "weekNumber" : normalizeUnit(part));
  }

  function isBetween(date, ...bounds) {
    if (bounds.length !== 2) throwExpressionError("`isBetween()` needs two dates");
    const isDate = (value) => value instanceof Date || DateTime.isDateTime(value);
    const dates = bounds.map((bound) => (typeof bound === "string" && !Number.isNaN(Date.parse(bound)) ? new Date(bound) : bound));
    return dates.every(isDate) ? Math.min(...dates) < date && date < Math.max(...dates) : undefined;
  }

  function diffTo(date, other, unit = "days") {
    const units = [unit].flat();
    if (!units.every((name) => DIFF_UNIT.test(name))) throwExpressionError("A date difference needs a unit such as `days` or `hours`");
    const end = typeof other === "string" ? loadLibrary("n8n/string-methods").toDateTime(other) : toDateTime(other);
    if (!DateTime.isDateTime(date)) throw new TypeError("a date difference needs a DateTime. Call `toDateTime()` first");
    const difference = date.diff(end, units.length ? units : ["days"]);
    return units.length > 1 ? difference.toObject() : difference.as(units[0] ?? "days");
  }

  return {
    __proto__: null,
    plus: (date, ...args) => shiftDate("plus", date, args),
    minus: (date, ...args) => shiftDate("minus", date, args),
    beginningOf: (date, unit = "week") => transformDate(date, (value) => value.startOf(normalizeUnit(unit))),
    endOfMonth: (date) => transformDate(date, (value) => value.endOf("month")),
    format: (date, pattern, options) => toDateTime(date).toFormat(pattern, { ...options }),
    extract,
    isBetween,
    isDst: (date) => toDateTime(date).isInDST,
    isWeekend: (date) => toDateTime(date).weekday > 5,
    isInLast: (date, amount, unit) => DateTime.now().minus(buildDuration(amount, unit)) <= date && date <= DateTime.now(),
    diffTo,
    diffToNow: (date, unit) => diffTo(date, DateTime.now(), unit),
    toDateTime,
    toInt: toMilliseconds,
    toFloat: toMilliseconds,
    toBoolean: () => undefined,
    isEmpty: () => false,
    isNotEmpty: () => true,
  };
};
