// Luxon formats an invalid value as "Invalid DateTime" or null. This records each such call.
({ coercion: { checkFormatMethods, recordInCall } }) => {
  const FORMAT_METHOD = /^to(Format|ISO|SQL|HTTP|RFC|String|JSON|Locale(?!Parts)|Relative|Human)/;
  const NAME_GETTERS = ["monthShort", "monthLong", "weekdayShort", "weekdayLong"];

  function checkLuxonFormats({ DateTime, Duration, Interval }) {
    for (const { prototype } of [DateTime, Duration, Interval]) {
      const names = Object.getOwnPropertyNames(prototype).filter((name) => FORMAT_METHOD.test(name));
      checkFormatMethods(prototype, names, "an invalid date", (value) => !value.isValid);
    }
    for (const name of NAME_GETTERS) {
      const { get: getName } = Object.getOwnPropertyDescriptor(DateTime.prototype, name);
      Object.defineProperty(DateTime.prototype, name, {
        get() {
          if (!this.isValid) recordInCall("text", "an invalid date");
          return getName.call(this);
        },
      });
    }
  }

  return { checkLuxonFormats };
};
