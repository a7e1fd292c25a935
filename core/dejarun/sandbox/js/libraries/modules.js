// The two requests for a user's module: read its exports, and run its `execute` for some items.
({ loadLibrary, checkData, coercion, runtime }) => {
  const { callHost, startRow, collectItems, serializeError, getCurrentRequest } = runtime;
  const COMPILE_CACHE_SIZE = 200;
  const compileCache = new Map();
  const UNSETTLED_ERROR = ["Error", "it awaits a promise that never settles", null, null, null];
  const HOST_NAMES = "{ fetch, storage, credentials }";

  // Top-level code runs again for each item, so no state is shared. The code starts on line 2.
  async function instantiateModule(code, host) {
    if (!compileCache.has(code)) {
      if (compileCache.size >= COMPILE_CACHE_SIZE) compileCache.clear();
      const head = `(module, exports, $$, $json, ${HOST_NAMES}) => async () => {`;
      compileCache.set(code, coercion.evaluateWithOperators(`${head}\n${code}\n}`));
    }
    const module = { exports: {} };
    const namedExports = await compileCache.get(code)(module, module.exports, {}, host.item?.json, host)();
    const exported = namedExports ?? module.exports;
    const main = exported.default ?? exported;
    if (typeof main === "function") return { ...exported, ...main, execute: main.execute ?? main };
    return main === exported ? main : { ...exported, ...main };
  }

  async function inspectModule(code) {
    getCurrentRequest().response = [UNSETTLED_ERROR, null];
    try {
      const host = loadLibrary("host").createHostApi((callback) => callback(callHost));
      const exported = await instantiateModule(code, host);
      const { configSchema, inputSchema, outputSchema, sideEffects, execute } = exported;
      const declared = { configSchema, inputSchema, outputSchema, sideEffects };
      checkData(declared, () => {}, 0);
      return [null, [Object.keys(exported), { ...declared, execute: typeof execute === "function" }]];
    } catch (error) {
      if (error?.name === "NonSerializableValue") error = new TypeError(`\`${error.path.join(".")}\` is ${error.message}`);
      return [serializeError(error), null];
    }
  }

  // QuickJS does not report unhandled rejections. This tracks them, so that a failed write fails its item.
  class TrackedPromise extends Promise {
    static [Symbol.species] = Promise;
    then(...handlers) {
      this.isHandled = true;
      return super.then(...handlers);
    }
  }

  // With `clockAndSeed`, `rows` has one item, which may call the host. Without it, the response ends
  // before the first item that calls the host or fails, and Python runs the remaining items one by one.
  async function runModule(code, rows, clockAndSeed) {
    const currentRequest = getCurrentRequest();
    const results = [];
    const undefinedKeys = new Set();
    const rejected = [];
    const logStarts = [];
    let failure = null;
    let end = rows.length;
    let runningIndex = null;
    if (clockAndSeed) [currentRequest.clock, currentRequest.seed] = clockAndSeed;

    function recordFailure(index, serializedError) {
      if (clockAndSeed) failure = serializedError;
      else end = Math.min(end, index);
    }

    function callHostWithClock(...hostCall) {
      const [clock, value] = callHost(...hostCall);
      currentRequest.clock = clock;
      return value;
    }

    const createHostCallRunner = (index) => (callback) => {
      if (!clockAndSeed) {
        recordFailure(index);
        throw new Error("This item calls the host, so it is run again outside the batch");
      }
      try {
        return Promise.resolve(callback(callHostWithClock));
      } catch (error) {
        const promise = TrackedPromise.reject(error);
        rejected.push([promise, error]);
        return promise;
      }
    };

    // The response is serialized once every promise has settled, so that late calls count too.
    function toJSON() {
      if (runningIndex !== null) recordFailure(runningIndex, UNSETTLED_ERROR);
      const unhandledRejection = rejected.find(([promise]) => !promise.isHandled);
      if (end < logStarts.length) currentRequest.logs.length = logStarts[end];
      const coercions = coercion.getCoercions().filter(([, row]) => row < end);
      const error = failure ?? (unhandledRejection ? serializeError(unhandledRejection[1]) : null);
      return [results.slice(0, end), error, [...undefinedKeys].slice(0, 10), coercions, currentRequest.logs];
    }

    currentRequest.response = { toJSON };
    for (let index = 0; index < end; index++) {
      const [item, config] = rows[index];
      startRow((runningIndex = index));
      logStarts.push(currentRequest.logs.length);
      try {
        const host = { ...loadLibrary("host").createHostApi(createHostCallRunner(index)), $, item, config };
        const exported = await instantiateModule(code, host);
        collectItems(await exported.execute(item.json, config, host), index, (results[index] = []), (key) => undefinedKeys.add(key));
      } catch (error) {
        recordFailure(index, serializeError(error));
      }
      runningIndex = null;
    }
    return currentRequest.response;
  }

  return { inspectModule, runModule, objectsToFreeze: [TrackedPromise] };
};
