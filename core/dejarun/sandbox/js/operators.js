// The checked operators that `expressions/instrumentation.py` calls. `site` identifies the
// operation in the user's source; `operand` is 1 for the left operand and 2 for the right.

const ISO_DATE_START = /^(\d{4}(-|$)|\d{8}(T|$))/;

function checkText(value, site, operand) {
  const invalid = describeInvalidText(value);
  if (invalid) recordCoercion("text", invalid, site, operand);
  else if (isUnsafeInteger(value)) recordCoercion("digits", null, site, operand);
}

function checkNumber(operation, value, site, operand) {
  const invalid = describeInvalid(value);
  if (invalid) return recordCoercion(operation, invalid, site, operand);
  if (typeof value === "bigint") return;
  const number = Number(value);
  if (number !== number) recordCoercion(operation, "not a number", site, operand);
  else if (hasLostDigits(value, number)) recordCoercion("digits", null, site, operand);
}

// `computeExact` repeats the operation on BigInt operands.
function checkArithmetic(result, left, right, site, computeExact) {
  checkNumber("arithmetic", left, site, 1);
  checkNumber("arithmetic", right, site, 2);
  if (computeExact && isUnsafeInteger(result) && Number.isInteger(+left) && Number.isInteger(+right)) {
    if (computeExact(BigInt(+left), BigInt(+right)) !== BigInt(result)) recordCoercion("digits", null, site);
  }
  return result;
}

function checkSum(result, left, right, site) {
  if (typeof result !== "string") {
    if (result <= MAX_SAFE && result >= MIN_SAFE) return result;
    return checkArithmetic(result, left, right, site, (a, b) => a + b);
  }
  if (typeof left !== "string") checkText(left, site, 1);
  if (typeof right !== "string") checkText(right, site, 2);
  return result;
}

const isDate = (value) => value instanceof Date || (typeof value === "object" && value !== null && "isLuxonDateTime" in value);

// The timestamp of `value` if it is an ISO 8601 string and `other` is a date; otherwise `value`.
function convertIsoDate(value, other) {
  if (typeof value !== "string" || !isDate(other) || !ISO_DATE_START.test(value)) return value;
  const date = loadLibrary("luxon").DateTime.fromISO(value.replace(" ", "T"));
  return date.isValid ? date.toMillis() : value;
}

// Bit 1 and bit 2 of `optionalOperands` mark an operand that uses `?.`, and so may be undefined.
function checkOrderOperand(value, other, site, operand, optionalOperands) {
  const converted = convertIsoDate(value, other);
  if (converted === undefined && optionalOperands & operand) return converted;
  if (typeof converted === "string" && isDate(other) && Number.isNaN(+converted)) {
    recordCoercion("order", "not an ISO 8601 date", site, operand);
  } else if (describeInvalid(converted) || typeof other === "number" || (isDate(other) && !isDate(value))) {
    checkNumber("order", converted, site, operand);
  }
  return converted;
}

// Two operands of one primitive type, neither NaN, need no check.
const createComparison = (compare) => (left, right, site, optionalOperands) => {
  const type = typeof left;
  if (type === typeof right && (type === "string" || (type === "number" && left === left && right === right))) {
    return compare(left, right);
  }
  return compare(
    checkOrderOperand(left, right, site, 1, optionalOperands),
    checkOrderOperand(right, left, site, 2, optionalOperands),
  );
};

function isLooselyEqual(left, right, site) {
  if (typeof left === typeof right) return left == right;
  const [text, other] = typeof left === "string" ? [left, right] : [right, left];
  if (typeof other === "number" && typeof text === "string" && hasLostDigits(text, +text)) {
    recordCoercion("digits", null, site);
  }
  const timestamp = convertIsoDate(text, other);
  return typeof text === "string" && timestamp !== text ? timestamp === +other : left == right;
}

const TEXT_CONVERSIONS = new Set([String, encodeURI, encodeURIComponent, btoa]);
const NUMBER_CONVERSIONS = new Set([Number, parseInt, parseFloat]);

// Each function is written out, because a shared helper would double the cost of the fast path.
const OPERATORS = {
  $$add(left, right, site) {
    const result = left + right;
    if (typeof result === "number" ? result <= MAX_SAFE && result >= MIN_SAFE : typeof left === typeof right && typeof left === "string") return result;
    return checkSum(result, left, right, site);
  },
  $$sum: checkSum,
  $$subtract(left, right, site) {
    const result = left - right;
    if (typeof left === "number" && typeof right === "number" && result <= MAX_SAFE && result >= MIN_SAFE) return result;
    return checkArithmetic(result, left, right, site, (a, b) => a - b);
  },
  $$multiply(left, right, site) {
    const result = left * right;
    if (typeof left === "number" && typeof right === "number" && result <= MAX_SAFE && result >= MIN_SAFE) return result;
    return checkArithmetic(result, left, right, site, (a, b) => a * b);
  },
  $$divide(left, right, site) {
    const result = left / right;
    if (typeof left === "number" && typeof right === "number" && result === result) return result;
    return checkArithmetic(result, left, right, site);
  },
  $$remainder(left, right, site) {
    const result = left % right;
    if (typeof left === "number" && typeof right === "number" && result === result) return result;
    return checkArithmetic(result, left, right, site);
  },
  $$power: (left, right, site) => checkArithmetic(left ** right, left, right, site, (a, b) => a ** b),
  // Checks `left += right` and returns `right`, without building the concatenated string.
  $$addend(left, right, site) {
    if (typeof left === "string") {
      if (typeof right !== "string") checkText(right, site, 2);
    } else {
      const result = left + right;
      if (!(typeof result === "number" && result <= MAX_SAFE && result >= MIN_SAFE)) checkSum(result, left, right, site);
    }
    return right;
  },
  $$less: createComparison((left, right) => left < right),
  $$lessOrEqual: createComparison((left, right) => left <= right),
  $$greater: createComparison((left, right) => left > right),
  $$greaterOrEqual: createComparison((left, right) => left >= right),
  $$equal: isLooselyEqual,
  $$notEqual: (left, right, site) => !isLooselyEqual(left, right, site),

  // These check one value and return it.
  $$text(value, site) {
    const type = typeof value;
    if (type === "number" ? !(value <= MAX_SAFE && value >= MIN_SAFE) : type !== "string") checkText(value, site, 0);
    return value;
  },
  $$operand(value, site) {
    if (typeof value !== "number" || value !== value) checkNumber("arithmetic", value, site, 0);
    return value;
  },
  $$result(value, site) {
    if (value !== value) recordCoercion("result", "NaN", site);
    return value;
  },
  $$property(value, site) {
    if (value === undefined) recordCoercion("text", "undefined", site);
    return value;
  },
  $$amount(value, site) {
    if (value === undefined) recordCoercion("arithmetic", "undefined", site);
    return value;
  },
  $$digits(value, site) {
    if (typeof value === "string" && hasLostDigits(value, +value)) recordCoercion("digits", null, site);
    return value;
  },
  $$inexact(value, site) {
    recordCoercion("digits", null, site);
    return value;
  },

  // The checked form of `String`, `Number` and the like. A name that the user shadowed is unchanged.
  // `site` is that of the argument, or null for a callback as in `list.map(String)`.
  $$conversion(convert, site) {
    if (NUMBER_CONVERSIONS.has(convert)) {
      return (value, radix) => {
        const number = convert(value, radix);
        const isDecimal = convert !== parseInt || !radix || radix === 10;
        if (!(number <= MAX_SAFE && number >= MIN_SAFE) && isDecimal && hasLostDigits(value, number)) {
          if (site === null) recordInCall("digits", null);
          else recordCoercion("digits", null, site);
        }
        return number;
      };
    }
    if (!TEXT_CONVERSIONS.has(convert)) return convert;
    return (value) => {
      if (site === null) checkTextArgument(value);
      else if (typeof value !== "string") checkText(value, site, 0);
      return convert(value);
    };
  },

  // Called first in each `catch` block.
  $$caught: (error) => currentRequest?.translateError?.(error),

  // Guards. `$$ignore($$mark(), x)` discards the records that evaluating `x` added, and
  // `$$fallback` does so if `x` is NaN or null, which the enclosing `||`, `??` or `isNaN` handles.
  $$mark: () => coercions.length,
  $$ignore(recordCount, value) {
    if (coercions.length > recordCount) coercions.length = recordCount;
    return value;
  },
  $$fallback: (recordCount, value) => (value !== value || value === null ? OPERATORS.$$ignore(recordCount, value) : value),
};

// Evaluates `source` in strict mode with the operators in scope, without adding a line.
function evaluateWithOperators(source) {
  return (0, eval)(`"use strict"; ({${keys(OPERATORS)}}) => ${source}`)(OPERATORS);
}
