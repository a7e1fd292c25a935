// n8n's extension methods of objects. Each takes its receiver first.
({ loadLibrary }) => {
  const { throwExpressionError } = loadLibrary("n8n/errors");
  const { entries, fromEntries, keys, values } = Object;

  function filterByText(object, text, name, isKept) {
    if (typeof text !== "string" || text === "") throwExpressionError(`\`${name}()\` needs a non-empty string`);
    return fromEntries(entries(object).filter(([, value]) => (typeof value === "string" && value.includes(text)) === isKept));
  }

  const isBlank = (value) => [undefined, null, "", "nil"].includes(value) || (typeof value === "object" && keys(value).length === 0);
  // As in n8n, a nested array becomes an object with its indexes as keys.
  const compactValue = (value) => (typeof value === "object" ? compact(value) : value);
  const compact = (object) => fromEntries(entries(object).flatMap(([key, value]) => (isBlank(value) ? [] : [[key, compactValue(value)]])));

  const encodeFormText = (text) =>
    encodeURIComponent(text).replace(/%20|[!'()~]/g, (match) => (match === "%20" ? "+" : `%${match.charCodeAt(0).toString(16).toUpperCase()}`));

  return {
    __proto__: null,
    isEmpty: (object) => keys(object).length === 0,
    isNotEmpty: (object) => keys(object).length > 0,
    keys: (object) => keys(object),
    values: (object) => values(object),
    hasField: (object, name) => name in object,
    removeField: (object, name) => (name in object ? fromEntries(entries(object).filter(([key]) => key !== String(name))) : object),
    removeFieldsContaining: (object, text) => filterByText(object, text, "removeFieldsContaining", false),
    keepFieldsContaining: (object, text) => filterByText(object, text, "keepFieldsContaining", true),
    compact,
    urlEncode: (object) => entries(object).map((pair) => pair.map((part) => encodeFormText(String(part))).join("=")).join("&"),
    toJsonString: (object) => JSON.stringify(object),
    ...fromEntries(["toInt", "toFloat", "toBoolean", "toDateTime"].map((name) => [name, () => undefined])),
  };
};
