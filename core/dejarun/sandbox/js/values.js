// JSON conversion that keeps every digit of an integer, and validation of the values that code returns.
// `runtime.py` concatenates the files of this directory into one function, so they share top-level names.

const { parse: parseNativeJson, stringify: stringifyNativeJson, rawJSON } = JSON;
const { isArray } = Array;
const { keys, values: getValues, getPrototypeOf, defineProperty, freeze, hasOwn } = Object;
const MAX_DEPTH = 200;

const reviveBigInt = (_key, value, { source }) =>
  typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(source)
    ? BigInt(source)
    : value;

const parseMessage = (text) => parseNativeJson(text, text[0] === " " ? reviveBigInt : undefined);

// Python scans a text 20 times faster than a regular expression does.
const hasLongInteger = (text) => text.length >= 16 && findLongInteger(text.toWellFormed());

JSON.parse = function parse(text, reviver) {
  if (text === undefined) {
    // This is recorded only if the user's code does not catch the error.
    const error = new SyntaxError('"undefined" is not valid JSON');
    coercionsByError.set(error, ["text", "undefined", null, 0, findUserPosition(error)]);
    throw error;
  }
  try {
    if (!hasLongInteger(`${text}`)) return parseNativeJson(text, reviver);
    return parseNativeJson(text, function (key, value, context) {
      const exact = reviveBigInt(key, value, context);
      return typeof reviver === "function" ? reviver.call(this, key, exact, context) : exact;
    });
  } catch (error) {
    const message = error instanceof SyntaxError && currentRequest?.describeJsonError?.(`${text}`);
    if (message) error.message = message;
    throw error;
  }
};

BigInt.prototype.toJSON = function () {
  return rawJSON(String(this));
};

// QuickJS serializes a string at 100 MB/s, and Python at ten times that. `checkData` measures the
// response, and if long strings dominate it, `serializeResponse` passes them to Python instead.
const MIN_LONG_TEXT_LENGTH = 1024;
// The replacer costs about as much for each value as serializing this many characters.
const REPLACER_COST = 20;
let longTextSavings = 0;

function replaceLongText(_key, value) {
  const isLong = typeof value === "string" && value.length >= MIN_LONG_TEXT_LENGTH && value.isWellFormed();
  return (isLong && storeLongText(value, value.length)) || value;
}

function serializeResponse(response) {
  const replacer = longTextSavings > 2 ** 18 ? replaceLongText : undefined;
  longTextSavings = 0;
  return stringifyNativeJson(response, replacer);
}

class NotJsonError extends Error {
  name = "NonSerializableValue"; // Python matches this name
  path = [];
  invalidValue = null;
}

// `invalidValue` is "undefined", "nan" or "invalid-date" for a value that missing data can cause.
function throwNotJson(description, invalidValue = null) {
  const error = new NotJsonError(description);
  error.invalidValue = invalidValue;
  throw error;
}

// Throws NotJsonError unless JSON represents `value` without loss. If `onUndefined` is given, it is
// called with the key of each undefined field, which is then allowed.
function checkData(value, onUndefined, depth) {
  switch (typeof value) {
    case "string":
      if (value.length >= MIN_LONG_TEXT_LENGTH) longTextSavings += value.length;
      return;
    case "boolean":
    case "bigint":
      return;
    case "number":
      if (value - value !== 0) throwNotJson(String(value), value !== value ? "nan" : null);
      if (isUnsafeInteger(value)) recordCoercion("digits", null);
      return;
    case "object":
      break;
    default:
      if (value === undefined) throwNotJson("undefined", "undefined");
      throwNotJson(`a ${typeof value}`);
  }
  if (value === null) return;
  if (depth > MAX_DEPTH) throwNotJson(`something circular, or nested over ${MAX_DEPTH} deep`);
  const isList = isArray(value);
  if (!isList && getPrototypeOf(value) !== Object.prototype && !checkInstance(value)) return;
  let key;
  try {
    if (isList) {
      longTextSavings -= REPLACER_COST * value.length;
      for (key = 0; key < value.length; key++) checkData(value[key], onUndefined, depth + 1);
      return;
    }
    const fields = getValues(value);
    let names = null;
    longTextSavings -= REPLACER_COST * fields.length;
    for (let index = 0; index < fields.length; index++) {
      const fieldValue = fields[index];
      const type = typeof fieldValue;
      if (type === "string" ? fieldValue.length < MIN_LONG_TEXT_LENGTH : type === "number" ? fieldValue * fieldValue < 8e31 : type === "boolean") continue;
      key = (names ??= keys(value))[index];
      if (fieldValue === undefined && onUndefined) onUndefined(key);
      else checkData(fieldValue, onUndefined, depth + 1);
    }
  } catch (error) {
    if (error instanceof NotJsonError && depth < 8) error.path.unshift(key);
    throw error;
  }
}

// Returns true if JSON serializes the instance `value` by its fields, and false if by its `toJSON`.
// Throws NotJsonError for an invalid date, and for a built-in type such as Map.
function checkInstance(value) {
  if (typeof value.toJSON === "function") {
    return isInvalidDate(value) || value.toJSON() === null ? throwNotJson("an invalid date", "invalid-date") : false;
  }
  const tag = value instanceof Error ? "Error" : Object.prototype.toString.call(value).slice(8, -1);
  return tag === "Object" || throwNotJson(`a ${tag}`);
}
