// Dispatches a call of an extension method by its receiver's type. `expressions/n8n/rewriting.py`
// rewrites `a.name(b)` as `$$extend(a, "name")(b)`.
({ loadLibrary }) => {
  const { throwExpressionError, addWarning } = loadLibrary("n8n/errors");
  const TYPES = ["string", "number", "boolean", "array", "object", "date"];
  const UTC_TIMESTAMP = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z$/;
  // `libraries/n8n.js` defines these on the prototypes, for the other expression modes.
  const SANDBOX_METHODS = ["toJsonString", "parseJson", "toNumber", "toDateTime", "isEmpty", "isNotEmpty", "first", "last"];
  const FALLBACKS = { __proto__: null, isEmpty: (value) => !value, isNotEmpty: (value) => Boolean(value) };

  const getMethod = (type, name) => loadLibrary(`n8n/${type}-methods`)[name];
  const isUtcTimestamp = (value) => typeof value === "string" && UTC_TIMESTAMP.test(value) && !Number.isNaN(Date.parse(value)) && new Date(value).toISOString() === value;

  function getType(value) {
    if (value === null) return "null";
    if (Array.isArray(value)) return "array";
    return value instanceof Date || (typeof value === "object" && "isLuxonDateTime" in value) ? "date" : typeof value;
  }

  // Returns the method `name` bound to `value`, or undefined if `value` has none.
  function findMethod(value, name) {
    const receiver = typeof value === "bigint" ? Number(value) : value;
    // n8n gives a string in the format of `toISOString` the methods of a date, but does not parse it.
    const isTimestamp = name !== "toDate" && name !== "toDateTime" && isUtcTimestamp(value);
    if (isTimestamp && !FALLBACKS[name]) addWarning(`\`${name}()\` does not work on a timestamp as text. Call \`toDateTime()\` first`);
    const type = isTimestamp ? "date" : getType(receiver);
    let method = TYPES.includes(type) ? getMethod(type, name) : undefined;
    const canBeNative = receiver && (type === "object" || !SANDBOX_METHODS.includes(name));
    if (!method && canBeNative && typeof receiver[name] === "function") return (...args) => receiver[name](...args);
    method ??= FALLBACKS[name];
    return method && ((...args) => method(receiver, ...args));
  }

  function throwMissingMethod(value, name) {
    if (value === undefined || value === null) throwExpressionError(`\`${name}()\` was called on ${value}. Write \`?.${name}()\` to allow that`);
    const actual = isUtcTimestamp(value) ? "a UTC timestamp, which n8n treats as a date" : `the type ${getType(value)}`;
    throwExpressionError(`\`${name}()\` was called on ${actual}. It is a method of: ${TYPES.filter((type) => getMethod(type, name)).join(", ")}`);
  }

  return {
    $$extend: (value, name) => findMethod(value, name) ?? (() => throwMissingMethod(value, name)),
    $$findMethod: findMethod,
    $$chain: (value, evaluateRest) => (value === undefined || value === null ? undefined : evaluateRest(value)),
  };
};
