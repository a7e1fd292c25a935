// n8n's extension methods of booleans. Each takes its receiver first.
() => ({
  __proto__: null,
  toBoolean: (value) => value,
  toInt: (value) => Number(value),
  toFloat: (value) => Number(value),
  toNumber: (value) => Number(value),
  toDateTime: () => undefined,
});
