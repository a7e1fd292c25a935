// Records coercions of undefined, NaN and invalid dates, and lost digits. Nothing here throws or
// changes a result: `engine/coercions.py` decides whether a record is an error or a warning.

const MAX_SAFE = Number.MAX_SAFE_INTEGER;
const MIN_SAFE = Number.MIN_SAFE_INTEGER;
// From this magnitude on, a number prints with an exponent and claims no exact digits.
const MIN_EXPONENT_NOTATION = 1e21;
const MAX_SCRIPT_COERCIONS = 20;
// Libraries start this many lines below the runtime, which identifies their stack frames.
const LIBRARY_LINES_START = OWN_LINES_START + 5000;

// Each record is [column, row, operation, value, site, operand, position]; see `Coercion` in Python.
let coercions = [];
// The index of the expression being evaluated, or null in a script or module.
let currentColumn = null;
// For an error that a coercion caused, the record to add if the user's code does not catch it.
const coercionsByError = new WeakMap();

// The [line, column] of the innermost user frame. Null if there is none, or if `skipLibraries` is
// set and a library frame comes first.
function findUserPosition(error, skipLibraries) {
  for (const [, lineNumber, column] of String(error.stack).matchAll(/<input>:(\d+):(\d+)/g)) {
    if (skipLibraries && lineNumber > LIBRARY_LINES_START) return null;
    if (lineNumber > 1 && lineNumber < OWN_LINES_START) return [lineNumber - 1, +column];
  }
  return null;
}

function recordCoercion(operation, value, site = null, operand = 0, position = null) {
  // An expression keeps one record per item, and a script one per site. Lost digits are counted separately.
  const isDigits = operation === "digits";
  if (currentColumn === null && coercions.length >= MAX_SCRIPT_COERCIONS) return;
  for (let index = coercions.length - 1; index >= 0; index--) {
    const other = coercions[index];
    if (currentColumn !== null && (other[0] !== currentColumn || other[1] !== row)) break;
    if ((other[2] === "digits") !== isDigits) continue;
    if (currentColumn !== null || (other[4] === site && other[6]?.[0] === position?.[0])) return;
  }
  coercions.push([currentColumn ?? 0, row, operation, value, site, operand, position]);
}

// For a built-in or library function, which has no site number.
function recordInCall(operation, value, skipLibraries = false) {
  const position = findUserPosition(new Error(), skipLibraries);
  if (position || !skipLibraries) recordCoercion(operation, value, null, 0, position);
}

const isLuxonValue = (value) => value.isLuxonDateTime || value.isLuxonDuration || value.isLuxonInterval;

function isInvalidDate(value) {
  if (value instanceof Date) return Number.isNaN(value.getTime());
  return typeof value === "object" && value !== null && "isValid" in value && isLuxonValue(value) && !value.isValid;
}

// "undefined", "NaN" or "an invalid date"; null for any other value.
function describeInvalid(value) {
  if (value === undefined) return "undefined";
  if (value !== value) return "NaN";
  return typeof value === "object" && isInvalidDate(value) ? "an invalid date" : null;
}

// As `describeInvalid`, and also an object whose text would be "[object Object]".
function describeInvalidText(value) {
  const isPlainObject = typeof value === "object" && value?.toString === Object.prototype.toString;
  return isPlainObject ? "an object" : describeInvalid(value);
}

function isUnsafeInteger(value) {
  return typeof value === "number" && Math.abs(value) > MAX_SAFE && Math.abs(value) < MIN_EXPONENT_NOTATION;
}

// Whether `number`, converted from the string or BigInt `source`, has other digits than `source`.
function hasLostDigits(source, number) {
  if (!(Math.abs(number) > MAX_SAFE) || (typeof source !== "string" && typeof source !== "bigint")) return false;
  const digits = /^\s*([+-]?\d+)(?!\d|(\.\d*)?e[+-]?\d)/i.exec(source)?.[1];
  return digits !== undefined && (!Number.isFinite(number) || BigInt(digits) !== BigInt(number));
}

function checkTextArgument(value, skipLibraries) {
  const invalid = describeInvalidText(value);
  if (invalid) recordInCall("text", invalid, skipLibraries);
  else if (isUnsafeInteger(value)) recordInCall("digits", null, skipLibraries);
}

// Replaces `owner[name]` with `createMethod(original, callOriginal)`, which keeps its name and length.
// `callOriginal` is `original.call` without the cost of the accessor that lockdown.js installs.
function wrapMethods(owner, names, createMethod) {
  for (const name of names) {
    const original = owner[name];
    const method = createMethod(original, Function.prototype.call.bind(original));
    defineProperty(method, "name", { value: name });
    defineProperty(method, "length", { value: original.length });
    defineProperty(owner, name, { value: method });
  }
}

// `isInvalid(receiver)` selects the calls to record.
function checkFormatMethods(owner, names, value, isInvalid) {
  wrapMethods(owner, names, (original) => function (...args) {
    if (isInvalid(this)) recordInCall("text", value);
    return original.apply(this, args);
  });
}

function checkTextOrCallback(replacement) {
  if (typeof replacement !== "function") {
    checkTextArgument(replacement, true);
    return replacement;
  }
  return (...args) => {
    const result = replacement(...args);
    if (typeof result !== "string") checkTextArgument(result, true);
    return result;
  };
}

// JSON.stringify writes null for NaN, and for undefined in an array.
function checkSerialized(value, depth) {
  if (value !== value) recordInCall("text", "NaN");
  if (typeof value !== "object" || value === null || depth > MAX_DEPTH || value.toJSON) return;
  for (const child of getValues(value)) {
    if (child === undefined && isArray(value)) recordInCall("text", "undefined");
    else if (typeof child === "object" || child !== child) checkSerialized(child, depth + 1);
  }
}

function checkBuiltinMethods() {
  const numberFormats = ["toString", "toFixed", "toPrecision", "toExponential", "toLocaleString"];
  wrapMethods(Number.prototype, numberFormats, (_, callOriginal) => function (first, second) {
    if (!(this <= MAX_SAFE && this >= MIN_SAFE)) checkTextArgument(this, true);
    return callOriginal(this, first, second);
  });

  const dateFormats = Object.getOwnPropertyNames(Date.prototype).filter((name) => /^to(?!ISO|DateTime)/.test(name));
  checkFormatMethods(Date.prototype, dateFormats, "an invalid date", isInvalidDate);
  wrapMethods(Date.prototype, ["toISOString"], (_, callOriginal) => function () {
    if (!isInvalidDate(this)) return callOriginal(this);
    const error = new RangeError("Invalid time value");
    coercionsByError.set(error, ["text", "an invalid date", null, 0, findUserPosition(error)]);
    throw error;
  });

  const checkFirstArgument = (_, callOriginal) => function (search, second, third) {
    if (typeof search !== "string") checkTextArgument(search, true);
    return callOriginal(this, search, second, third);
  };
  const searches = ["includes", "indexOf", "lastIndexOf", "startsWith", "endsWith", "localeCompare"];
  wrapMethods(String.prototype, searches, checkFirstArgument);
  wrapMethods(RegExp.prototype, ["test"], checkFirstArgument);
  wrapMethods(String.prototype, ["replace", "replaceAll"], (_, callOriginal) => function (search, replacement) {
    if (search === undefined) checkTextArgument(search, true);
    return callOriginal(this, search, typeof replacement === "string" ? replacement : checkTextOrCallback(replacement));
  });
  wrapMethods(String.prototype, ["concat"], (original) => function (...args) {
    for (const part of args) checkTextArgument(part, true);
    return original.apply(this, args);
  });

  const { some } = Array.prototype;
  const includes = Function.prototype.call.bind(Array.prototype.includes);
  wrapMethods(Array.prototype, ["join"], (_, callOriginal) => function (separator) {
    // `some` skips holes, as in `Array(3).join("-")`.
    if (includes(this, undefined) && some.call(this, (element) => element === undefined)) {
      recordInCall("text", "undefined", true);
    } else if (includes(this, NaN)) recordInCall("text", "NaN", true);
    return callOriginal(this, separator);
  });

  // An undefined key would become the property "undefined".
  wrapMethods(Object, ["fromEntries"], (original) => (entries) => {
    const list = [...entries];
    for (const entry of list) if (typeof entry?.[0] !== "string") checkTextArgument(entry?.[0], true);
    return original(list);
  });
  wrapMethods(Object, ["groupBy"], (original) => (elements, getKey) => original(elements, checkTextOrCallback(getKey)));

  wrapMethods(JSON, ["stringify"], (original) => function (value, replacer, space) {
    const text = original(value, replacer, space);
    if (!replacer && text !== undefined && includesText(text, "null")) checkSerialized(value, 0);
    return text;
  });
}

const includesText = Function.prototype.call.bind(String.prototype.includes);
checkBuiltinMethods();
