// The global functions that n8n's expressions have and its Code node lacks, and `$jmespath`.
({ loadLibrary, loadVendored }) => {
  const { throwExpressionError } = loadLibrary("n8n/errors");
  let search;

  function $jmespath(data, query) {
    if (typeof data !== "object" || typeof query !== "string") throwExpressionError("`$jmespath` needs an object and a query string");
    if (query.includes("\\")) throwExpressionError("n8n refuses a backslash in the query of `$jmespath`");
    search ??= loadVendored("jmespath.js", "exports.search", { exports: {} });
    return search(data, query);
  }

  function $ifEmpty(...args) {
    if (args.length !== 2) throwExpressionError("`$ifEmpty` needs a value and a default");
    const [value, fallback] = args;
    const isEmpty = (value ?? "") === "" || (typeof value === "object" && Object.keys(value).length === 0);
    return isEmpty ? fallback : value;
  }

  // A call with two or three arguments is rewritten as a conditional expression instead.
  function $if(...args) {
    if (args.length < 2) throwExpressionError("`$if` needs a condition and a value");
    return args[0] ? args[1] : args[2];
  }

  function zip(keys, values) {
    if (!Array.isArray(keys) || !Array.isArray(values) || keys.length !== values.length) throwExpressionError("`zip` needs two arrays of equal length");
    return Object.fromEntries(keys.map((key, index) => [key, values[index]]));
  }

  function toPathSegment(value) {
    if (["", ".", ".."].includes(String(value ?? ""))) throwExpressionError("`toPathSegment` needs a value other than null, ``, `.` and `..`");
    return encodeURIComponent(value);
  }

  // How n8n's Date & Time node reads its input. A `DateTime` keeps its zone. `options.zone` is that
  // of any other result, `options.textZone` that of ISO text without an offset, and `options.format`
  // a Luxon format. With `zone: "offset"`, the result has the hours after a `+` in the text, or UTC.
  function $parseDate(value, { zone = "default", textZone = "utc", format } = {}) {
    const { DateTime } = loadLibrary("n8n/luxon");
    if (DateTime.isDateTime(value)) return value;
    let date;
    if (!format && !Number.isNaN(Number(value))) {
      const time = Number.isInteger(Number(value)) ? Number(value) : value * 1000;
      date = String(time).length < 12 ? DateTime.fromSeconds(time) : DateTime.fromMillis(time);
    } else if (typeof value === "string") {
      date = format ? DateTime.fromFormat(value, format) : parseDateText(DateTime, value, textZone);
    }
    if (!date?.isValid) throwExpressionError(`${JSON.stringify(value)} is not a valid date`);
    if (zone !== "offset") return date.setZone(zone);
    const hours = typeof value === "string" && /\+(\d\d)/.exec(value)?.[1];
    return date.setZone(hours ? `Etc/GMT-${Number(hours)}` : "Etc/UTC");
  }

  function parseDateText(DateTime, text, zone) {
    const iso = /^\d{4}/.test(text) && DateTime.fromISO(text.replace(" ", "T"), { zone });
    return iso.isValid ? iso : DateTime.fromJSDate(new Date(text));
  }

  const numberList = (start, end) => Array.from({ length: Math.abs(end - start) + 1 }, (_, index) => (start < end ? Number(start) + index : start - index));
  const average = (...numbers) => loadLibrary("n8n/array-methods").average(numbers);
  const not = (value) => !value;
  const { min, max } = Math;

  return {
    $jmespath,
    expressionFunctions: { $if, $ifEmpty, $parseDate, $min: min, $max: max, $average: average, $not: not, min, max, average, not, numberList, zip, toPathSegment },
  };
};
