// The part of `Intl` that gives the same results as Node. Any other use fails.
({ loadLibrary, throwUnsupported, checkOptions }) => {
  const formats = loadLibrary("luxon-intl");
  const DATE_OPTIONS = loadLibrary("dates").OPTIONS;

  const rejectOtherMembers = (owner, members) =>
    new Proxy(members, {
      get(target, name) {
        if (typeof name === "symbol" || name in target || name === "then" || name === "toJSON") return target[name];
        return throwUnsupported(`\`${owner}.${name}\``, `It has ${Object.keys(target).join(", ")}`);
      },
    });

  const factories = {
    NumberFormat(locale, options = {}) {
      const format = loadLibrary("numbers").createFormatter(locale, options);
      return { format: (value) => format(typeof value === "bigint" ? value : Number(value)) };
    },
    DateTimeFormat(locale, options = {}) {
      checkOptions("Intl.DateTimeFormat", options, DATE_OPTIONS);
      const formatter = formats.DateTimeFormat(locale, options);
      const toDate = (value = Date.now()) => {
        const date = new Date(Number(value));
        if (Number.isNaN(date.getTime())) throw new RangeError("Invalid time value");
        return date;
      };
      return {
        format: (value) => formatter.format(toDate(value)),
        formatToParts: (value) => formatter.formatToParts(toDate(value)),
        resolvedOptions: () => rejectOtherMembers("resolvedOptions()", formatter.resolvedOptions()),
      };
    },
    ListFormat(locale, options = {}) {
      const { format } = formats.ListFormat(locale, { type: "conjunction", style: "long", ...options });
      return { format: (elements) => format([...elements]) };
    },
    RelativeTimeFormat: (locale, options = {}) => formats.RelativeTimeFormat(locale, options),
    Collator: (locale, options) => ({ compare: (left, right) => String(left).localeCompare(right, locale, options) }),
  };

  const constructors = Object.entries(factories).map(([name, create]) => [
    name,
    function (locale, options) {
      return rejectOtherMembers(`Intl.${name}()`, create(locale, options));
    },
  ]);
  return { Intl: rejectOtherMembers("Intl", Object.fromEntries(constructors)) };
};
