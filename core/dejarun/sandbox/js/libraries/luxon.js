// Luxon, with the additions and checks of dejarun's own expression modes.
({ loadLibrary }) => {
  const { createLuxon, describeMomentToken, buildExports } = loadLibrary("luxon-factory");
  const luxon = createLuxon();
  const { DateTime } = luxon;

  // n8n's additions. Luxon itself would take `minus(7, "days")` for 7 milliseconds.
  for (const name of ["plus", "minus"]) {
    const originalMethod = DateTime.prototype[name];
    DateTime.prototype[name] = function (amount, unit) {
      return originalMethod.call(this, unit === undefined ? amount : { [unit]: amount });
    };
  }
  DateTime.prototype.format = function (pattern = "yyyy-MM-dd") {
    return this.toFormat(pattern);
  };

  const { fromFormat, prototype: { toFormat } } = DateTime;
  DateTime.prototype.toFormat = function (pattern, options) {
    rejectMomentTokens(pattern);
    return toFormat.call(this, pattern, options);
  };
  DateTime.fromFormat = (text, pattern, options) => {
    rejectMomentTokens(pattern);
    return fromFormat(text, pattern, options);
  };

  function rejectMomentTokens(pattern) {
    const problem = describeMomentToken(pattern);
    if (problem) throw new RangeError(problem);
  }

  // Luxon itself treats an ISO 8601 string here as an invalid date.
  for (const name of ["equals", "hasSame", "diff"]) {
    const compare = DateTime.prototype[name];
    DateTime.prototype[name] = function (other, ...rest) {
      return compare.call(this, typeof other === "string" ? DateTime.fromISO(other) : other, ...rest);
    };
  }

  return buildExports(luxon);
};
