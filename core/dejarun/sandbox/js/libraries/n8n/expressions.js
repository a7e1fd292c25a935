// Evaluates expressions as n8n does: in its scope, and with most errors swallowed.
({ loadLibrary, runtime }) => {
  const { ExpressionError, addWarning } = loadLibrary("n8n/errors");
  const { getters, unsupported, createUnsupportedGetters, defineGetters } = loadLibrary("n8n/globals");
  const { compileInScope, runRow } = loadLibrary("n8n/compiler");
  const { expressionFunctions } = loadLibrary("n8n/functions");
  const BUILTINS = [
    ..."Array ArrayBuffer BigInt Boolean DataView Date Infinity JSON Map Math NaN Number Object RegExp Set String Symbol WeakMap WeakSet".split(" "),
    ..."decodeURI decodeURIComponent encodeURI encodeURIComponent isFinite isNaN parseFloat parseInt undefined crypto".split(" "),
    ...Object.getOwnPropertyNames(globalThis).filter((name) => /^\$|Error$|\d(Clamped)?Array$/.test(name) && !(name in getters)),
  ];
  // n8n defines each of these as an empty object.
  const DISABLED = "Buffer Function Promise Proxy Reflect document escape eval fetch global globalThis require setTimeout unescape window".split(" ");

  const globals = defineGetters({ __proto__: null }, {
    ...Object.fromEntries(BUILTINS.map((name) => [name, () => globalThis[name]])),
    ...Object.fromEntries(Object.entries(expressionFunctions).map(([name, value]) => [name, () => value])),
    ...getters,
    ...createUnsupportedGetters("", unsupported),
  });

  // An unknown name is undefined, and not a ReferenceError.
  const scope = new Proxy(Object.freeze({}), {
    has: () => true,
    get(_, name) {
      if (typeof name === "symbol" || name in globals) return globals[name];
      addWarning(`\`${name}\` is not defined in n8n's expressions`);
      return DISABLED.includes(name) ? {} : undefined;
    },
  });

  const compileExpression = (code) => compileInScope(scope, `function ($json) { return (\n${code.replace(/;\s*$/, "")}\n) }`);

  // `[]` stands for undefined, and `[text]` for an object as JSON text. With a replacer, `stringify`
  // records no coercion.
  function encodeValue(value) {
    if (typeof value === "function") throw new ExpressionError("the value is a function. Call it with `()`");
    if (value === undefined || value !== value || typeof value === "symbol") return [];
    if (typeof value !== "object" || value === null) return value;
    return value.isLuxonDateTime ? value.toString() : [JSON.stringify(value, (_, child) => child)];
  }

  const CONVERSIONS = {
    value: encodeValue,
    condition: Boolean,
    text(value) {
      if (value !== value) return "";
      if (value?.toString === Object.prototype.toString) addWarning("An object was converted to the text `[object Object]`");
      return String(value ?? "");
    },
    string: (value) => (value == null || value !== value ? String(value) : CONVERSIONS.text(value)),
    json: (value) => (typeof value === "object" && value !== null ? JSON.stringify(value) : String(value)),
  };

  // Returns the values by column, the errors as [column, row, error, isSwallowed], the rows that
  // gave undefined as [column, row], and the warnings as [column, row, message].
  function evaluateColumns(columns, count) {
    const [errors, undefinedRows, warnings] = [[], [], []];
    const values = columns.map(([code, salt, conversion, jsons], column) => {
      runtime.startColumn(column, salt);
      const convert = CONVERSIONS[conversion];
      let compiled;
      return Array.from({ length: count }, (_, row) => {
        const { value, error, isUnsupported, warning } = runRow(row, () => {
          const result = (compiled ??= compileExpression(code))(jsons ? jsons[row] : {});
          if (result === undefined) undefinedRows.push([column, row]);
          return convert(result);
        });
        if (warning) warnings.push([column, row, warning]);
        if (!error) return value;
        const isFatal = !compiled || isUnsupported || error.thrown instanceof ExpressionError || runtime.isHostError(error.thrown);
        errors.push([column, row, runtime.serializeError(error.thrown), !isFatal]);
        return convert(undefined);
      });
    });
    return [values, errors, undefinedRows, warnings];
  }

  return { compileExpression, evaluateColumns, globalNames: Object.getOwnPropertyNames(globals).filter((name) => !(name in unsupported)) };
};
