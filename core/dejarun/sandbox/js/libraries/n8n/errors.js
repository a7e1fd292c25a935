// The errors and warnings of `expressions: n8n`.
({ runtime }) => {
  // n8n fails a node for an error of this name, and swallows every other error of an expression.
  class ExpressionError extends Error {
    name = "ExpressionError";
  }

  function throwExpressionError(message) {
    throw new ExpressionError(message);
  }

  // Adds a warning to the expression that is being evaluated.
  function addWarning(message) {
    runtime.getCurrentRequest().rowWarning ??= message;
  }

  return { ExpressionError, throwExpressionError, addWarning };
};
