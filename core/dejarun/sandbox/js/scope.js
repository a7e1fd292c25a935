// The global scope of user code: the `$` names, the recorded clock and seed, and the libraries.

// The request being handled, and the state of the evaluation for its current row.
let currentRequest;
let row = 0;
let salt = "";
let random = null;
let drawCount = 0;

class HostError extends Error {
  constructor([errorIndex, message]) {
    super(message);
    defineProperty(this, "hostError", { value: errorIndex });
  }
}

function unpackMessage(text) {
  // Array patterns and `for of` create iterators, which are slow in QuickJS.
  const { 0: body, 1: newValues, 2: clearCache } = parseMessage(text);
  if (clearCache) {
    cachedValues = [];
    dropEditedViews();
  }
  for (let index = 0; index < newValues.length; index++) cachedValues.push(newValues[index]);
  return body;
}

function callHost(...hostCall) {
  const [failure, value] = unpackMessage(callParent(stringifyNativeJson(hostCall)));
  if (failure) throw new HostError(failure);
  return value;
}

// Like `callHost`, but caches the result for the duration of the request.
function callHostCached(...hostCall) {
  const key = hostCall.join("\n");
  const hostCallCache = (currentRequest.hostCallCache ??= new Map());
  if (!hostCallCache.has(key)) hostCallCache.set(key, callHost(...hostCall));
  return hostCallCache.get(key);
}

const getScopeValue = (name) => currentRequest.scope[name] ?? callHostCached("scope", name);

function getVariables() {
  const slots = getScopeValue("$vars");
  currentRequest.variables ??= Object.fromEntries(keys(slots).map((name) => [name, cachedValues[slots[name]]]));
  return getView(currentRequest.variables);
}

// `slot` is an index into `cachedValues`, null for `undefined`, an array that describes a host error,
// or an item with only the scalar fields that the code reads.
function resolveSlot(slot) {
  if (typeof slot === "number") return getView(cachedValues[slot]);
  if (isArray(slot)) throw new HostError(slot);
  return slot ?? undefined;
}

// A request brings the `answers` to the look-ups that its code is certain to make.
const findAnswer = (pick, name) => (name === null ? undefined : currentRequest.answers?.[pick + name]);

function loadEndSlot(pick, name, port) {
  return (port === undefined ? findAnswer(`${pick} `, name) : null) ?? callHostCached("output", name, pick, port ?? null);
}

class NodeOutput {
  #name;
  constructor(name) {
    this.#name = name;
  }
  get item() {
    return resolveSlot((findAnswer("item ", this.#name) ?? callHostCached("ancestors", this.#name))[row]);
  }
  all(port) {
    return resolveSlot(callHostCached("output", this.#name, "all", port ?? null));
  }
  first(port) {
    return resolveSlot(loadEndSlot("first", this.#name, port));
  }
  last(port) {
    return resolveSlot(loadEndSlot("last", this.#name, port));
  }
}

// Reading a property that `object` lacks throws a ReferenceError instead of giving undefined.
function rejectUnknownProperties(object, ownerName, getKnownNames = () => keys(object)) {
  return new Proxy(object, {
    get(target, key, receiver) {
      if (typeof key === "symbol" || key in target || PROBED_PROPERTIES.includes(key)) return Reflect.get(target, key, receiver);
      throw new ReferenceError(`${ownerName} has no property \`${key}\`. It has ${getKnownNames().join(", ")}`);
    },
  });
}

// `await` and JSON.stringify test any object for these.
const PROBED_PROPERTIES = ["then", "toJSON"];
const outputPrototype = rejectUnknownProperties({}, "`$input` or `$('name')`", () => ["item", "all", "first", "last"]);
Object.setPrototypeOf(NodeOutput.prototype, outputPrototype);

// A script has a private copy of its input, so it gets the items without a view.
const scriptInput = {
  __proto__: outputPrototype,
  get item() {
    return currentRequest.items[getItemIndex()];
  },
  all: () => currentRequest.items,
  first: () => currentRequest.items[0],
  last: () => currentRequest.items.at(-1),
};

const expressionInput = new NodeOutput(null);
const getInput = () => (currentRequest.items ? scriptInput : expressionInput);
const getItemIndex = () => (currentRequest.indexes ? currentRequest.indexes[row] : row);

function createSeededRandom(text) {
  const state = [0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a];
  const drawUint32 = () => {
    // The sfc32 generator.
    const [a, b, c, counter] = state;
    const sum = (a + b + counter) | 0;
    state[0] = b ^ (b >>> 9);
    state[1] = (c + (c << 3)) | 0;
    state[2] = (((c << 21) | (c >>> 11)) + sum) | 0;
    state[3] = (counter + 1) | 0;
    return sum >>> 0;
  };
  for (let index = 0; index < text.length; index++) {
    state[index % 3] ^= Math.imul(text.charCodeAt(index), 0x9e3779b1);
    if (index % 3 === 2) drawUint32();
  }
  for (let iteration = 0; iteration < 12; iteration++) drawUint32();
  return () => (drawUint32() * 2 ** 21 + (drawUint32() >>> 11)) / 2 ** 53;
}

// The steps that share a request have different clocks and seeds. Reading either one writes a log
// line, so that each step is evaluated again by itself (engine/config_prefetch.py).
function getStepValue(name) {
  if (currentRequest.isShared) currentRequest.logs[0] = `The code reads the step's ${name}.`;
  return currentRequest[name];
}

const getClock = () => getStepValue("clock");

// A seed without this prefix was recorded in format 1, and keeps its generators (engine/seeds.py).
const hasFormat1Seed = () => !getStepValue("seed").startsWith("v2:");

// Returns `count` bytes of SHAKE-256, in base64.
const deriveBytes = (message, count) => libraryTools.callNativeFunction("seededBytes", message, count);

// The state of sfc32 can be recovered from its output, so it gets only a hash of the seed.
function getMathRandomKey() {
  return hasFormat1Seed() ? currentRequest.seed : (currentRequest.mathRandomKey ??= deriveBytes(`${currentRequest.seed} Math.random`, 18));
}

Math.random = () => (random ??= createSeededRandom(`${getMathRandomKey()} ${salt} ${getItemIndex()}`))();

// The next `count` bytes of `crypto` for this expression and item, in base64.
function drawRandomBytes(count) {
  const position = hasFormat1Seed() ? `${Math.random()} ${Math.random()}` : `crypto ${salt} ${getItemIndex()} ${drawCount++}`;
  return deriveBytes(`${currentRequest.seed} ${position}`, count);
}

{
  const SystemDate = Date;
  // QuickJS and V8 agree on these ISO 8601 strings, and differ on many others.
  const COMMON_ISO_DATE = /^\d{4}-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])(T([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{3})?(Z|[+-][01]\d:[0-5]\d)?)?$/;
  const parse = (text) => (COMMON_ISO_DATE.exec(text) ? SystemDate.parse(text) : loadLibrary("date-parser").parseDate(String(text)));
  for (const name of ["toString", "toTimeString"]) {
    const formatDate = SystemDate.prototype[name];
    SystemDate.prototype[name] = function () {
      return formatDate.call(this) + (Number.isNaN(this.getTime()) ? "" : " (Coordinated Universal Time)");
    };
  }
  const StepDate = function Date(...args) {
    if (!new.target) return new SystemDate(getClock()).toString();
    if (args.length === 1 && typeof args[0] === "string") args[0] = parse(args[0]);
    return Reflect.construct(SystemDate, args.length ? args : [getClock()], new.target);
  };
  Object.assign(StepDate, { now: () => getClock(), parse, UTC: Date.UTC });
  StepDate.prototype = SystemDate.prototype;
  SystemDate.prototype.constructor = globalThis.Date = StepDate;
}

// QuickJS lacks the legacy static properties of RegExp, which would be read as undefined.
for (const name of [..."123456789_&+`'"].map((suffix) => `$${suffix}`).concat("input", "lastMatch", "lastParen", "leftContext", "rightContext")) {
  defineProperty(RegExp, name, { get: () => throwUnsupported(`\`RegExp.${name}\``, "Use the result of `match` or `exec`, as in `text.match(pattern)[1]`") });
}

function writeLog(level, args) {
  if (currentRequest.logCapacity < 0) return;
  const coercionCount = coercions.length;
  const formatValue = (part) => {
    try {
      if (part instanceof Map || part instanceof Set) return stringifyNativeJson([...part]);
      return typeof part === "object" && !(part instanceof Error) ? stringifyNativeJson(part) : String(part);
    } catch {
      return Object.prototype.toString.call(part);
    }
  };
  if (typeof args[0] === "string" && args.length > 1) {
    const first = args.shift().replace(/%[sdifjoO]/g, (placeholder) => (args.length ? formatValue(args.shift()) : placeholder));
    args.unshift(first);
  }
  const line = level + args.map(formatValue).join(" ");
  coercions.length = coercionCount; // logging an invalid value is not an error
  currentRequest.logs.push(line.slice(0, currentRequest.logCapacity + 1));
  currentRequest.logCapacity -= line.length + 1;
}

globalThis.console = {
  log: (...args) => writeLog("", args),
  info: (...args) => writeLog("", args),
  dir: (value) => writeLog("", [value]),
  table: (rows) => writeLog("", [rows]),
  assert: (condition, ...args) => void (condition || writeLog("assertion failed: ", args)),
  trace: (...args) => writeLog("debug: ", args),
  debug: (...args) => writeLog("debug: ", args),
  warn: (...args) => writeLog("warn: ", args),
  error: (...args) => writeLog("error: ", args),
};

function throwUnsupported(feature, advice) {
  // `expressions: n8n` reads this property, so that it never swallows such an error.
  throw (currentRequest.unsupportedError = new TypeError(`${feature} is not supported here. ${advice}.`));
}

// Throws for an option outside `knownNames`: ignoring it would silently give a different result than Node.
function checkOptions(owner, options, knownNames) {
  for (const name of keys(options ?? {})) {
    if (options[name] === undefined || knownNames.includes(name)) continue;
    const advice = knownNames.length ? `Its options are ${knownNames.join(", ")}` : "It has no options";
    throwUnsupported(`The option \`${name}\` of \`${owner}\``, advice);
  }
}

// A file of `libraries/` is a function that receives `libraryTools` and returns its exports.
const libraries = new Map();
const libraryTools = {
  loadLibrary,
  callNativeFunction(name, ...args) {
    const [error, value] = parseNativeJson(callNative(name, stringifyNativeJson(args)));
    if (error !== null) throw new RangeError(error);
    return value;
  },
  // `injectedNames` are in scope only for the vendored code. The `;` disables its "use strict",
  // which a function with such parameters must not have.
  loadVendored: (file, name, injectedNames = {}) =>
    evaluateLibrarySource(`({${keys(injectedNames)}}) => {;${readScript(`vendor/${file}`)}\nreturn ${name}}`)(injectedNames),
  getClock,
  getZoneName: () => currentRequest.zone,
  throwUnsupported,
  checkOptions,
  checkData,
  coercion: {
    checkFormatMethods,
    checkTextArgument,
    recordInCall,
    evaluateWithOperators,
    getCoercions: () => coercions,
    getOperators: () => OPERATORS,
  },
  runtime: {
    ...{ callHost, callHostCached, resolveSlot, startColumn, startRow, getItemIndex, collectItems, encodeBinary, serializeError, drawRandomBytes, hasFormat1Seed },
    getCurrentRequest: () => currentRequest,
    getRow: () => row,
    isHostError: (error) => error instanceof HostError,
  },
};

const evaluateLibrarySource = (source) => (0, eval)("\n".repeat(LIBRARY_LINES_START) + source);

function loadLibrary(name) {
  if (!libraries.has(name)) {
    libraries.set(name, deepFreeze(evaluateLibrarySource(readScript(`libraries/${name}.js`))(libraryTools)));
  }
  return libraries.get(name);
}

const LIBRARY_GLOBALS = {
  luxon: ["DateTime", "Duration", "Interval"],
  buffer: ["Buffer"],
  text: ["TextEncoder", "TextDecoder"],
  url: ["URL", "URLSearchParams"],
  crypto: ["crypto"],
  clone: ["structuredClone"],
  host: ["Headers"],
  n8n: ["$if", "$ifEmpty"],
};

// Built-ins are frozen before any library loads, so each method is there from the start, as a
// stub. The library's function of that name takes the receiver first.
const LIBRARY_METHODS = [
  ["numbers", [Number, BigInt], ["toLocaleString"]],
  ["dates", [Date], ["toLocaleString", "toLocaleDateString", "toLocaleTimeString"]],
  ["strings", [String], ["localeCompare", "toLocaleUpperCase", "toLocaleLowerCase"]],
  ["strings", [Array], ["toLocaleString"]],
  ["n8n", [Object], ["toJsonString"]],
  ["n8n", [String], ["parseJson", "toNumber", "toDateTime", "isEmpty", "isNotEmpty"]],
  ["n8n", [Number, Date], ["toDateTime"]],
  ["n8n", [Array], ["first", "last", "isEmpty", "isNotEmpty"]],
];
for (const [name, types, methods] of LIBRARY_METHODS) {
  for (const method of methods) {
    const value = function (...args) {
      return loadLibrary(name)[method](this, ...args);
    };
    for (const type of types) defineProperty(type.prototype, method, { value, configurable: true });
  }
}

const getters = {
  $vars: getVariables,
  $state: () => resolveSlot(callHostCached("state")),
  $input: getInput,
  $itemIndex: getItemIndex,
  $binary: () => getView(getInput().item?.binary ?? {}),
  $step: () => rejectUnknownProperties({ key: callHostCached("keys")[row] }, "`$step`"),
  $now: () => loadLibrary("luxon").now(),
  $today: () => loadLibrary("luxon").now().startOf("day"),
  items: () => getInput().all(),
};
for (const name of ["$loop", "$run", "$workflow"]) {
  getters[name] = () => rejectUnknownProperties(getView(getScopeValue(name)), `\`${name}\``);
}
for (const name of ["$response", "$page", "$args"]) {
  getters[name] = () => getView(getScopeValue(name));
}
for (const [name, globals] of Object.entries(LIBRARY_GLOBALS)) {
  for (const global of globals) getters[global] = () => loadLibrary(name)[global];
}
for (const name of keys(getters)) defineProperty(globalThis, name, { get: getters[name] });

globalThis.$bytes = (entry) => {
  if (typeof entry?.id !== "string") throw new TypeError("`$bytes` takes an entry of an item's binary data, as in `$bytes($binary.data)`");
  return Object.setPrototypeOf(Uint8Array.fromBase64(callHost("bytes", entry)), loadLibrary("buffer").Buffer.prototype);
};

globalThis.$ = (name) => new NodeOutput(typeof name === "string" ? name : String(name));
