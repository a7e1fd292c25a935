// Handlers for the requests of `expressions: n8n`. `engine/n8n/evaluation.py` sends them.
({ loadLibrary, coercion, runtime }) => {
  const loadExpressions = () => loadLibrary("n8n/expressions");
  const loadScripts = () => loadLibrary("n8n/scripts");
  const appendMessages = (response) => [...response, coercion.getCoercions(), runtime.getCurrentRequest().logs];

  function checkSyntax([code, isScript]) {
    try {
      (isScript ? loadScripts().compileScript : loadExpressions().compileExpression)(code);
      return null;
    } catch (error) {
      return runtime.serializeError(error);
    }
  }

  return {
    check: (codes) => codes.map(checkSyntax),
    globals: () => [loadExpressions().globalNames, loadScripts().globalNames, loadScripts().unsupported],
    evaluate: (...args) => appendMessages(loadExpressions().evaluateColumns(...args)),
    script: async (...args) => appendMessages(await loadScripts().runScript(...args)),
  };
};
