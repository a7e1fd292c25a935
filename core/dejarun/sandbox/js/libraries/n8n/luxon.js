// Luxon with its own behaviour, as n8n has it. Extension methods are dispatched separately.
({ loadLibrary }) => {
  const { createLuxon, describeMomentToken, buildExports } = loadLibrary("luxon-factory");
  const { addWarning } = loadLibrary("n8n/errors");
  const luxon = createLuxon();
  const { toFormat } = luxon.DateTime.prototype;
  luxon.DateTime.prototype.toFormat = function (pattern, options) {
    const problem = describeMomentToken(pattern);
    if (problem) addWarning(problem);
    return toFormat.call(this, pattern, options);
  };
  return buildExports(luxon);
};
