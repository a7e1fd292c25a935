// Compiles and runs code in sloppy mode, which n8n uses, with its own globals.
({ loadLibrary, coercion, runtime }) => {
  const CACHE_SIZE = 5000;
  const operators = Object.freeze({ ...coercion.getOperators(), ...loadLibrary("n8n/extensions") });
  const cache = new Map();

  // The properties of `scope` shadow the sandbox's globals in the function `source`. The user's
  // code must start on line 2 of `source`.
  function compileInScope(scope, source) {
    if (!cache.has(source)) {
      if (cache.size >= CACHE_SIZE) cache.clear();
      cache.set(source, (0, eval)(`($$scope) => { with ($$scope) return ({${Object.keys(operators)}}) => ${source} }`)(scope)(operators));
    }
    return cache.get(source);
  }

  function startRow(row) {
    runtime.startRow(row);
    const request = runtime.getCurrentRequest();
    request.unsupportedError = request.rowWarning = undefined;
  }

  // The use of an unsupported feature is an error even if the code has caught it, since n8n would
  // have continued with a value.
  function finishRow(outcome) {
    const { unsupportedError, rowWarning: warning } = runtime.getCurrentRequest();
    return unsupportedError ? { error: { thrown: unsupportedError }, isUnsupported: true } : { ...outcome, warning };
  }

  function runRow(row, run) {
    startRow(row);
    try {
      return finishRow({ value: run() });
    } catch (thrown) {
      return finishRow({ error: { thrown } });
    }
  }

  async function runAsyncRow(row, run) {
    startRow(row);
    try {
      return finishRow({ value: await run() });
    } catch (thrown) {
      return finishRow({ error: { thrown } });
    }
  }

  return { compileInScope, runRow, runAsyncRow };
};
