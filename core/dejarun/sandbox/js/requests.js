// Handlers for requests from Python: check syntax, list the globals, evaluate expressions, and run a script.

const COMPILE_CACHE_SIZE = 5000;
const compileCaches = [new Map(), new Map()];
// Holds the input index on an item and its json. Spread syntax copies it and JSON omits it, so it
// identifies the input item that a returned item was derived from.
const ORIGIN = Symbol("origin");

// The user's code starts on line 2. `implicitVariables` are the names that a script assigns
// without declaring them, which strict mode would refuse.
function compileCode(code, isScript, implicitVariables, isAsync = isScript) {
  const cache = compileCaches[+isScript];
  const declarations = implicitVariables?.length ? implicitVariables.map((name) => `var ${name} = globalThis.${name};`).join("") : "";
  const modifier = isAsync ? "async " : "";
  const cacheKey = isScript ? `${modifier}:${declarations}${code}` : code;
  let compiledFunction = cache.get(cacheKey);
  if (compiledFunction === undefined) {
    const body = isScript
      ? `${declarations} return (${modifier}() => {\n${code}\n})()`
      : `return (\n${code.replace(/;\s*$/, "")}\n)`;
    compiledFunction = evaluateWithOperators(`($json) => { ${body} }`);
    if (cache.size >= COMPILE_CACHE_SIZE) cache.clear();
    cache.set(cacheKey, compiledFunction);
  }
  return compiledFunction;
}

function serializeError(error) {
  // Out of memory, QuickJS often throws a bare null. The worker reports that and exits.
  if (error === null || (error instanceof InternalError && /memory|too long/.test(error.message))) {
    throw null;
  }
  try {
    if (!(error instanceof Error)) {
      return ["", typeof error === "object" ? stringifyNativeJson(error) : String(error), null, null, null];
    }
    const location = error instanceof NotJsonError && error.path.length ? ` at \`${error.path.join(".")}\`` : "";
    const [line, column] = findUserPosition(error) ?? [null, null];
    const hostError = error instanceof HostError ? error.hostError : null;
    const invalidValue = error instanceof NotJsonError ? error.invalidValue : null;
    return [String(error.name), error.message + location, line, column, hostError, invalidValue, location !== ""];
  } catch {
    return ["", "a value that cannot be serialized", null, null, null];
  }
}

function checkSyntax(codes) {
  return codes.map(([code, isScript]) => {
    try {
      compileCode(code, isScript);
      return null;
    } catch (error) {
      return serializeError(error);
    }
  });
}

function startColumn(column, columnSalt) {
  salt = columnSalt;
  currentColumn = column;
}

function startRow(index) {
  row = index;
  random = null;
  drawCount = 0;
  if (viewsEdited) dropEditedViews();
}

// Each column is one expression, with its own copy of the item fields that it reads.
function evaluateColumns(columns, count) {
  const failures = [];
  const values = [];
  for (let column = 0; column < columns.length; column++) {
    const { 0: code, 1: columnSalt, 2: isCondition, 3: jsons } = columns[column];
    const compiledFunction = compileCode(code, false);
    const results = [];
    startColumn(column, columnSalt);
    for (let index = 0; index < count; index++) {
      startRow(index);
      try {
        let value = compiledFunction(jsons ? jsons[index] : {});
        if (isCondition && value !== undefined && value === value) value = Boolean(value);
        if (typeof value !== "number") {
          if (typeof value !== "string" || value.length >= MIN_LONG_TEXT_LENGTH) checkData(value, null, 0);
        } else if (!(value <= MAX_SAFE && value >= MIN_SAFE)) {
          checkData(value, null, 0);
          recordCoercion("digits", null);
        }
        results.push(value);
      } catch (error) {
        if (coercionsByError.has(error)) recordCoercion(...coercionsByError.get(error));
        results.push(null);
        failures.push([column, index, serializeError(error)]);
      }
    }
    values.push(results);
  }
  return [values, failures, coercions, currentRequest.logs];
}

const isObject = (value) => typeof value === "object" && value !== null && !isArray(value);

function isItem(value) {
  if (!isObject(value.json)) return false;
  for (const key in value) {
    if (key !== "json" && key !== "binary" && key !== "pairedItem") return false;
  }
  return true;
}

function getPairedIndexes(pairedItem) {
  return isArray(pairedItem) ? pairedItem.map(getPairedIndexes) : (pairedItem?.item ?? pairedItem);
}

// Returns `binary` with the bytes of each new entry as base64, which Python decodes and stores.
function encodeBinary(binary) {
  if (!isObject(binary)) return binary;
  const isBytes = (value) => value instanceof ArrayBuffer || ArrayBuffer.isView(value);
  const encodeEntry = (value) => {
    const entry = isBytes(value) ? { data: value } : value;
    if (!isBytes(entry?.data)) return entry;
    const { buffer = entry.data, byteOffset, byteLength } = entry.data;
    return { ...entry, data: new Uint8Array(buffer, byteOffset, byteLength).toBase64() };
  };
  return Object.fromEntries(keys(binary).map((name) => [name, encodeEntry(binary[name])]));
}

// Appends `[json, binary, parents]` for each item that a script returned.
function collectItems(returned, parent, outputItems, onUndefined) {
  if (returned === undefined) throwNotJson("nothing; end it with `return`");
  if (returned === null) return;
  for (const value of isArray(returned) ? returned : [returned]) {
    let json = value;
    let binary = null;
    let parents = parent;
    if (!isObject(value)) {
      throwNotJson(`${isArray(value) ? "a list" : `a ${value === null ? null : typeof value}`} as an item; each must be an object`);
    }
    if (isItem(value)) {
      ({ json, binary = null } = value);
      if (value.pairedItem !== undefined) parents ??= getPairedIndexes(value.pairedItem);
    }
    checkData(json, onUndefined, 0);
    outputItems.push([json, binary && encodeBinary(binary), parents ?? json[ORIGIN] ?? value[ORIGIN] ?? null]);
  }
}

async function runScript(code, implicitVariables, isAsync, isPerItem, items, jsons) {
  const compiledFunction = compileCode(code, true, implicitVariables, isAsync);
  const outputItems = [];
  const failures = [];
  const undefinedKeys = new Set();
  const onUndefined = (key) => undefinedKeys.add(key);
  currentRequest.items = items;
  if (items && !isPerItem) items.forEach((item, index) => (item[ORIGIN] = item.json[ORIGIN] = index));
  for (let index = 0; index < jsons.length; index++) {
    startRow(index);
    const previousCount = outputItems.length;
    try {
      let returned = compiledFunction(jsons[index] ?? items[index]?.json ?? {});
      if (returned instanceof Promise) returned = await returned;
      collectItems(returned, isPerItem ? index : null, outputItems, onUndefined);
    } catch (error) {
      outputItems.length = previousCount;
      failures.push([index, serializeError(error)]);
    }
  }
  return [outputItems, failures, [...undefinedKeys].slice(0, 10), coercions, currentRequest.logs];
}

function callNodeFunction(name, args) {
  try {
    return [null, loadLibrary("node-functions")[name](...args), []];
  } catch (error) {
    return [serializeError(error), null, []];
  }
}

const REQUESTS = {
  check: checkSyntax,
  globals: () => [globalThis, Object.prototype].map((object) => Object.getOwnPropertyNames(object)),
  evaluate: evaluateColumns,
  script: runScript,
  call: callNodeFunction,
  n8n: (name, ...args) => loadLibrary("n8n/requests")[name](...args),
  inspect: (text) => loadLibrary("modules").inspectModule(text),
  module: (...args) => loadLibrary("modules").runModule(...args),
};

// Returns the response as JSON, or null if promises must settle first. Python then calls `handle(null)`.
function handle(text) {
  if (text !== null) {
    const request = unpackMessage(text);
    const requestType = request[0];
    const context = request[1];
    const state = (currentRequest = requestType === "check" ? {} : context);
    salt = "";
    random = null;
    row = drawCount = 0;
    state.logs = [];
    coercions = [];
    currentColumn = null;
    const response = requestType === "check" ? checkSyntax(context) : REQUESTS[requestType].apply(null, request.slice(2));
    if (!(response instanceof Promise)) return serializeResponse(response);
    response.then(
      (value) => (state.response = value),
      () => (state.outOfMemory = true),
    );
    return null;
  }
  if (currentRequest.outOfMemory) throw null;
  const unsettledError = ["Error", "it awaits a promise that never settles", null, null, null];
  const response = serializeResponse(currentRequest.response ?? [[], [[row, unsettledError]], [], coercions, currentRequest.logs]);
  currentRequest.response = currentRequest.items = null;
  return response;
}
