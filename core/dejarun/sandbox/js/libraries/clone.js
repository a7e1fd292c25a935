// structuredClone.
({ checkOptions }) => {
  const ERRORS = [EvalError, RangeError, ReferenceError, SyntaxError, TypeError, URIError];
  const WRAPPER_TYPES = [Boolean, Number, String, BigInt];

  function throwCloneError(description) {
    throw new DOMException(`${description} could not be cloned.`, "DataCloneError");
  }

  function createEmptyCopy(value, cloneValue) {
    if (Array.isArray(value)) return new Array(value.length);
    if (Object.getPrototypeOf(value) === Object.prototype) return {};
    if (value instanceof Map) return new Map();
    if (value instanceof Set) return new Set();
    if (value instanceof Date) return new Date(value.getTime());
    if (value instanceof RegExp) return new RegExp(value.source, value.flags);
    if (value instanceof ArrayBuffer) return value.slice(0);
    if (ArrayBuffer.isView(value)) {
      const Constructor = globalThis[value[Symbol.toStringTag]];
      return new Constructor(cloneValue(value.buffer), value.byteOffset, value.length ?? value.byteLength);
    }
    if (value instanceof Error) {
      const Constructor = ERRORS.find(({ name }) => name === value.name) ?? Error;
      return new Constructor(value.message, "cause" in value ? { cause: cloneValue(value.cause) } : {});
    }
    if (WRAPPER_TYPES.some((wrapperType) => value instanceof wrapperType)) return Object(value.valueOf());
    return value[Symbol.toStringTag] ? throwCloneError(`A ${value[Symbol.toStringTag]}`) : {};
  }

  function structuredClone(root, options) {
    checkOptions("structuredClone", options, []);
    const copies = new Map();
    return (function cloneValue(value) {
      if (typeof value === "function" || typeof value === "symbol") throwCloneError(`A ${typeof value}`);
      if (typeof value !== "object" || value === null) return value;
      if (copies.has(value)) return copies.get(value);
      const clone = createEmptyCopy(value, cloneValue);
      copies.set(value, clone);
      if (clone instanceof Map) for (const [key, element] of value) clone.set(cloneValue(key), cloneValue(element));
      else if (clone instanceof Set) for (const element of value) clone.add(cloneValue(element));
      else if (Array.isArray(clone) || Object.getPrototypeOf(clone) === Object.prototype) {
        for (const key of Object.keys(value)) {
          const descriptor = { value: cloneValue(value[key]), writable: true, enumerable: true, configurable: true };
          Object.defineProperty(clone, key, descriptor);
        }
      }
      return clone;
    })(root);
  }

  return { structuredClone };
};
