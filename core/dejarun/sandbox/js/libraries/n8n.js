// The most used of n8n's additions to JavaScript, for every workflow. `n8n/` has all of them, for
// `expressions: n8n`.
({ loadLibrary, throwUnsupported, runtime }) => {
  function toDateTime(value, format) {
    const { DateTime } = loadLibrary("luxon");
    if (value instanceof Date) return DateTime.fromJSDate(value);
    if (typeof value === "number" || format === "ms" || format === "s") {
      if (![undefined, "ms", "s"].includes(format)) throwUnsupported(`The format \`${format}\``, "Use ms or s");
      return DateTime.fromMillis(Number(value) * (format === "s" ? 1000 : 1));
    }
    const parserNames = format === "iso" ? ["fromISO"] : format ? ["fromFormat"] : ["fromISO", "fromRFC2822", "fromHTTP", "fromSQL"];
    for (const parserName of parserNames) {
      const parsed = parserName === "fromFormat" ? DateTime.fromFormat(value, format) : DateTime[parserName](value, { setZone: true });
      if (parsed.isValid) return parsed;
    }
    throw new RangeError("`toDateTime` cannot parse this text. Pass its format, as in `toDateTime('dd/MM/yyyy')`");
  }

  function toNumber(text) {
    if (Number.isNaN(Number(text))) throw new RangeError("`toNumber` cannot parse this text as a number");
    return Number(text);
  }

  const isBlank = (value) =>
    value === undefined ||
    value === null ||
    value.length === 0 && (typeof value === "string" || Array.isArray(value)) ||
    (Object.getPrototypeOf(value) === Object.prototype && Object.keys(value).length === 0);

  const methods = {
    toJsonString: (value) => JSON.stringify(value),
    parseJson: (text) => JSON.parse(text),
    toDateTime,
    toNumber,
    isEmpty: (value) => value.length === 0,
    isNotEmpty: (value) => value.length > 0,
    first: (list) => list[0],
    last: (list) => list.at(-1),
  };

  const rejectInN8nScript = ([name, method]) => [
    name,
    (...args) => {
      if (runtime.getCurrentRequest().isN8nScript) throw new TypeError(`\`${name}\` is not a function. n8n has it only in expressions`);
      return method(...args);
    },
  ];

  return {
    ...Object.fromEntries(Object.entries(methods).map(rejectInN8nScript)),
    $if: (condition, ifTrue, ifFalse = false) => (condition ? ifTrue : ifFalse),
    $ifEmpty: (value, fallback) => (isBlank(value) ? fallback : value),
  };
};
