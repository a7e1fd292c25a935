// n8n's extension methods of arrays. Each takes its receiver first.
({ loadLibrary }) => {
  const { throwExpressionError } = loadLibrary("n8n/errors");
  const { entries, fromEntries, hasOwn, keys } = Object;
  const isObject = (value) => typeof value === "object" && value !== null;

  // Returns a string that is equal for values that are deeply equal, whatever their key order.
  function getEqualityKey(value) {
    if (!isObject(value)) return typeof value === "string" ? JSON.stringify(value) : String(value);
    if (value instanceof Date || value.isLuxonDateTime) return `date ${value.toJSON()}`;
    if (Array.isArray(value)) return `[${value.map(getEqualityKey)}]`;
    return `{${keys(value).sort().map((key) => `${JSON.stringify(key)}:${getEqualityKey(value[key])}`)}}`;
  }

  function unique(list, ...fields) {
    const seen = new Set();
    return list.filter((element) => {
      const key = getEqualityKey(fields.length && isObject(element) ? fields.map((field) => element[field]) : element);
      return !seen.has(key) && seen.add(key);
    });
  }

  function requireArray(value, name) {
    if (!Array.isArray(value)) throwExpressionError(`\`${name}()\` needs an array as its argument`);
    return value;
  }

  function requireNumbers(list, name) {
    if (list.some((element) => typeof element !== "number")) throwExpressionError(`\`${name}()\` needs an array of numbers`);
    return list;
  }

  function filterByMembership(list, others, isMember) {
    const otherKeys = new Set(others.map(getEqualityKey));
    return unique(list.filter((element) => otherKeys.has(getEqualityKey(element)) === isMember));
  }

  const sum = (list, name) => requireNumbers(list, name).reduce((total, element) => total + element, 0);

  function chunk(list, size) {
    if (typeof size !== "number" || !(size > 0)) throwExpressionError("`chunk()` needs a size above 0");
    return Array.from({ length: Math.ceil(list.length / size) }, (_, index) => list.slice(index * size, (index + 1) * size));
  }

  function renameKeys(list, ...names) {
    if (names.length === 0 || names.length % 2) throwExpressionError("`renameKeys()` needs pairs of an old and a new name");
    const rename = (object, [oldName, newName]) => {
      if (!hasOwn(object, oldName)) return object;
      const renamed = { ...object, [newName]: object[oldName] };
      delete renamed[oldName];
      return renamed;
    };
    return list.map((element) => (isObject(element) ? chunk(names, 2).reduce(rename, { ...element }) : element));
  }

  // The entries of `base`, followed by those of `defaults` whose keys `base` lacks.
  const fillEntries = (base, defaults) => [...entries(base ?? {}), ...entries(defaults ?? {}).filter(([key]) => !hasOwn(base ?? {}, key))];

  function merge(list, others) {
    if (others === undefined) {
      return list.filter((element) => isObject(element) && !Array.isArray(element)).reduce((merged, element) => fromEntries(fillEntries(merged, element)), {});
    }
    requireArray(others, "merge");
    return fromEntries(list.flatMap((element, index) => (typeof element === "object" && typeof others[index] === "object" ? fillEntries(element, others[index]) : [])));
  }

  function mergeIntoObject(list, others) {
    const length = Math.max(list.length, requireArray(others, "mergeIntoObject").length);
    const getObject = (source, index) => (isObject(source[index]) ? source[index] : null);
    return fromEntries(Array.from({ length }, (_, index) => fillEntries(getObject(list, index), getObject(others, index))).flat());
  }

  function pluck(list, ...fields) {
    if (fields.length === 0) return list;
    const rows = list.filter(isObject).map((element) => keys(element).flatMap((key) => fields.filter((field) => field === key).map(() => element[key])));
    return rows.filter((row) => row.length).map((row) => (row.length === 1 ? row[0] : row));
  }

  function smartJoin(list, keyField, valueField) {
    if (![keyField, valueField].every((field) => field && typeof field === "string")) throwExpressionError("`smartJoin()` needs two field names");
    const pairs = list.filter((element) => isObject(element) && hasOwn(element, keyField) && hasOwn(element, valueField));
    return fromEntries(pairs.map((element) => [element[keyField], element[valueField]]));
  }

  return {
    __proto__: null,
    first: (list) => list[0],
    last: (list) => list.at(-1),
    isEmpty: (list) => list.length === 0,
    isNotEmpty: (list) => list.length > 0,
    reverse: (list) => list.toReversed(),
    append: (list, ...elements) => [...list, ...elements],
    randomItem: (list) => list[Math.floor(Math.random() * list.length)],
    sum: (list) => sum(list, "sum"),
    average: (list) => sum(list, "average") / (list.length || 1),
    min: (list) => requireNumbers(list, "min").reduce((a, b) => Math.min(a, b), Infinity),
    max: (list) => requireNumbers(list, "max").reduce((a, b) => Math.max(a, b), -Infinity),
    compact: (list) => Object.values(loadLibrary("n8n/object-methods").compact(list)),
    unique,
    removeDuplicates: unique,
    union: (list, others) => unique([...list, ...requireArray(others, "union")]),
    difference: (list, others) => filterByMembership(list, requireArray(others, "difference"), false),
    intersection: (list, others) => filterByMembership(list, requireArray(others, "intersection"), true),
    chunk,
    renameKeys,
    merge,
    mergeIntoObject,
    pluck,
    smartJoin,
    toJsonString: (list) => JSON.stringify(list),
    ...fromEntries(["toInt", "toFloat", "toBoolean", "toDateTime"].map((name) => [name, () => undefined])),
  };
};
