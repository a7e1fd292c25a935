// n8n's extension methods of numbers. Each takes its receiver first.
({ loadLibrary }) => {
  const { throwExpressionError } = loadLibrary("n8n/errors");
  const EXCEL_DAYS_BEFORE_1970 = 25_569;
  const TO_MILLISECONDS = {
    __proto__: null,
    ms: (value) => value,
    s: (value) => value * 1000,
    us: (value) => value / 1000,
    excel: (value) => (value - EXCEL_DAYS_BEFORE_1970) * 86_400 * 1000,
  };

  function getParity(value, name) {
    if (!Number.isInteger(value)) throwExpressionError(`\`${name}()\` needs an integer`);
    return Math.abs(value % 2);
  }

  const round = (value, decimals = 0) => Number(value.toFixed(decimals));

  return {
    __proto__: null,
    abs: (value) => Math.abs(value),
    ceil: (value) => Math.ceil(value),
    floor: (value) => Math.floor(value),
    round,
    format(value, locale = "en-US", options = {}) {
      try {
        return value.toLocaleString(locale, options);
      } catch {
        return String(value);
      }
    },
    isEven: (value) => getParity(value, "isEven") === 0,
    isOdd: (value) => getParity(value, "isOdd") === 1,
    isInteger: (value) => Number.isInteger(value),
    toBoolean: (value) => value !== 0,
    toFloat: (value) => value,
    toInt: (value) => round(value),
    toDateTime(value, unit = "ms") {
      if (!TO_MILLISECONDS[unit]) throwExpressionError("The unit of `toDateTime()` must be ms, s, us or excel");
      return loadLibrary("n8n/luxon").DateTime.fromMillis(TO_MILLISECONDS[unit](value));
    },
  };
};
