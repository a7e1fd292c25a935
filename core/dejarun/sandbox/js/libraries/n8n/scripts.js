// Runs a script as n8n's Code node does: its globals, and its rules for the returned value.
({ loadLibrary, throwUnsupported, runtime }) => {
  const { getters, unsupported: sharedUnsupported, createUnsupportedGetters, defineGetters } = loadLibrary("n8n/globals");
  const { compileInScope, runAsyncRow } = loadLibrary("n8n/compiler");
  const { translateError, describeJsonError } = loadLibrary("n8n/v8-messages");
  const ITEM_KEYS = ["json", "binary", "pairedItem", "error", "index"];
  // The sandbox has these, and n8n's Code node does not.
  const UNDEFINED_NAMES = ["URL", "URLSearchParams", "structuredClone", "Headers", "$if", "$ifEmpty"];
  const isObject = (value) => typeof value === "object" && value !== null && !Array.isArray(value);
  const getItems = () => runtime.getCurrentRequest().items;

  class InvalidResultError extends Error {
    name = "NonSerializableValue"; // Python matches this name
  }

  function throwInvalidResult(description) {
    throw new InvalidResultError(description);
  }

  const MODULES = {
    __proto__: null,
    crypto: () => globalThis.crypto,
    buffer: () => ({ Buffer }),
    url: () => ({ URL, URLSearchParams }),
    luxon: () => ({ DateTime: getters.DateTime(), Duration: getters.Duration(), Interval: getters.Interval() }),
  };

  function require(name) {
    const load = MODULES[String(name).replace(/^node:/, "")];
    return load ? load() : throwUnsupported(`The module \`${name}\``, `The modules are ${Object.keys(MODULES).join(", ")}`);
  }

  const supportedHelpers = {
    getBinaryDataBuffer: async (index, name) => $bytes(getItems()[index].binary[name]),
    prepareBinaryData: async (data, fileName, mimeType) => ({ data: Buffer.from(data).toString("base64"), fileName, mimeType }),
  };
  const helpers = new Proxy(supportedHelpers, {
    get: (target, name) => (name in target || typeof name === "symbol" ? target[name] : throwUnsupported(`\`helpers.${name}\``, "Send requests from an `http` node")),
  });

  function getWorkflowStaticData(type) {
    if (type !== "global" && type !== "node") throw new Error("The type of static data must be `global` or `node`");
    const { staticData } = runtime.getCurrentRequest();
    return (staticData[type] ??= JSON.parse(runtime.callHost("staticData", type)));
  }

  const TIMER_ADVICE = "Pause with a `wait` node, and try again with the node's `retry`";
  const unsupported = { ...sharedUnsupported, setTimeout: TIMER_ADVICE, setInterval: TIMER_ADVICE, FormData: "Upload files with an `http` node" };
  const scopeGetters = {
    ...getters,
    ...createUnsupportedGetters("", unsupported),
    require: () => require,
    helpers: () => helpers,
    $getWorkflowStaticData: () => getWorkflowStaticData,
    getWorkflowStaticData: () => getWorkflowStaticData,
  };
  const globalNames = [...Object.getOwnPropertyNames(globalThis), ...Object.keys(scopeGetters), "item"].filter(
    (name) => !UNDEFINED_NAMES.includes(name) && !(name in unsupported),
  );
  for (const name of UNDEFINED_NAMES) {
    scopeGetters[name] = () => {
      // A getter cannot tell whether it is the operand of `typeof`.
      if (runtime.getCurrentRequest().code.includes(`typeof ${name}`)) return undefined;
      throw new ReferenceError(`\`${name}\` is not defined in n8n's Code node`);
    };
  }
  const scope = Object.freeze(defineGetters({ __proto__: null }, scopeGetters));

  function compileScript(code, implicitVariables = []) {
    const declarations = implicitVariables.map((name) => `var ${name};`).join("");
    return compileInScope(scope, `function ($json, items, item) { ${declarations} return (async () => {\n${code}\n})() }`);
  }

  // Returns `[json, binary, parents]`.
  function convertItem({ json, binary, pairedItem }) {
    const data = json === undefined ? json : JSON.parse(JSON.stringify(json));
    if (!isObject(data)) throwInvalidResult("an item whose `json` is not an object");
    if (binary !== undefined && !isObject(binary)) throwInvalidResult("an item whose `binary` is not an object");
    const getIndex = (entry) => entry?.item ?? entry ?? null;
    return [data, binary ? runtime.encodeBinary(binary) : null, Array.isArray(pairedItem) ? pairedItem.map(getIndex) : getIndex(pairedItem)];
  }

  const listDefinedKeys = (object) => Object.keys(object).filter((key) => object[key] !== undefined);

  function checkItemKeys(list) {
    const keys = list.flatMap(listDefinedKeys);
    const reservedKey = keys.find((key) => ITEM_KEYS.includes(key));
    if (reservedKey && !keys.every((key) => ITEM_KEYS.includes(key))) {
      throwInvalidResult(`items with other keys beside the reserved key \`${reservedKey}\`; put the fields under \`json\``);
    }
  }

  function convertAllItems(returned) {
    if (returned === null) return [];
    if (typeof returned !== "object") throwInvalidResult(`${returned === undefined ? "nothing" : `a ${typeof returned}`}; end it with \`return\` and a list of items`);
    if (!Array.isArray(returned)) return [convertItem(returned.json ? returned : { json: returned })];
    const list = Array.from(returned);
    if (!list.every(isObject)) throwInvalidResult("a list with an element that is not an object");
    checkItemKeys(list);
    const key = ["json", "binary"].find((name) => list.some((element) => element[name] !== undefined));
    if (key && list.some((element) => element[key] === undefined)) throwInvalidResult(`a list in which only some items have \`${key}\``);
    if (key === "json") return list.map(convertItem);
    return list.map(({ binary, ...json }) => convertItem({ json, binary }));
  }

  function convertOneItem(returned, index) {
    if (!returned) return [];
    if (!isObject(returned)) throwInvalidResult(`${Array.isArray(returned) ? "a list" : `a ${typeof returned}`}; with \`mode: each\` it must return one object`);
    const json = "json" in returned ? returned.json : "binary" in returned ? {} : returned;
    return [convertItem({ json, binary: returned.binary || undefined, pairedItem: index })];
  }

  // Returns the items, the errors as [row, error], and the static data with the warnings, if any.
  async function runScript(code, implicitVariables, isPerItem, items) {
    const request = Object.assign(runtime.getCurrentRequest(), { items, code, staticData: {}, isN8nScript: true, translateError, describeJsonError });
    const [outputItems, errors, warnings] = [[], [], []];
    items.forEach((item, index) => (item.pairedItem = { item: index }));
    for (let row = 0; row < (isPerItem ? items.length || 1 : 1); row++) {
      const { value, error, warning } = await runAsyncRow(row, async () => {
        const thisValue = { helpers, getWorkflowStaticData };
        const returned = await compileScript(code, implicitVariables).call(thisValue, items[row]?.json ?? {}, items, isPerItem ? items[row] : undefined);
        return isPerItem ? convertOneItem(returned, row) : convertAllItems(returned);
      });
      if (warning) warnings.push(warning);
      if (error) translateError(error.thrown);
      if (error) errors.push([row, runtime.serializeError(error.thrown)]);
      else for (const item of value) outputItems.push(item);
    }
    return [outputItems, errors, [JSON.stringify(request.staticData), warnings]];
  }

  return { compileScript, runScript, globalNames, unsupported };
};
