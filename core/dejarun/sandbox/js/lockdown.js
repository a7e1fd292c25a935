// All expressions share one context, so every object that is reachable from them is frozen.

for (const name of [
  ...["callParent", "callNative", "readScript", "findLongInteger", "storeLongText"],
  // These would let a result depend on timing or on the garbage collector.
  ...["performance", "WeakRef", "FinalizationRegistry", "SharedArrayBuffer", "Atomics"],
]) {
  delete globalThis[name];
}
delete Error.prepareStackTrace;
delete Error.stackTraceLimit;

// Assigning to a name that a frozen prototype has throws, even on a user's object, as in
// `counts["constructor"] = 1` or `this.name = "MyError"`. Accessors keep that working.
function allowShadowing(prototype, names) {
  for (const name of names) {
    const { value } = Object.getOwnPropertyDescriptor(prototype, name) ?? {};
    if (value === undefined) continue;
    shadowableValues.push(value);
    defineProperty(prototype, name, {
      get: () => value,
      set(newValue) {
        defineProperty(this, name, createDataDescriptor(newValue));
      },
    });
  }
}

const shadowableValues = [];
allowShadowing(Object.prototype, Object.getOwnPropertyNames(Object.prototype));
allowShadowing(Function.prototype, ["constructor", "toString", "bind", "call", "apply"]);
for (const errorType of [Error, TypeError, RangeError, SyntaxError, ReferenceError]) {
  allowShadowing(errorType.prototype, ["constructor", "name", "message", "toString"]);
}

const frozenObjects = new Set();

function deepFreeze(root) {
  const pending = [root];
  while (pending.length) {
    const value = pending.pop();
    if (Object(value) !== value || frozenObjects.has(value)) continue;
    frozenObjects.add(freeze(value));
    pending.push(getPrototypeOf(value));
    for (const key of Reflect.ownKeys(value)) {
      const descriptor = Reflect.getOwnPropertyDescriptor(value, key);
      if ("value" in descriptor) pending.push(descriptor.value);
      else pending.push(descriptor.get, descriptor.set);
    }
  }
  return root;
}

deepFreeze([
  globalThis,
  shadowableValues,
  [scriptInput, expressionInput, HostError, NotJsonError],
  // Built-ins that are reachable only through syntax or a call.
  [function* () {}, async function () {}, async function* () {}],
  [[].values(), ""[Symbol.iterator](), new Map().keys(), new Set().keys(), "".matchAll(/./g)].map(
    getPrototypeOf,
  ),
  [[].values().map(String), Iterator.from({ next() {} })].map(getPrototypeOf),
]);
