// The subset of `Intl` that Luxon calls. It is not a global.
({ callNativeFunction, loadLibrary, throwUnsupported }) => {
  const { resolveLocale, mapOption } = loadLibrary("locales");
  const WIDTHS = { long: "long", short: "short", narrow: "narrow" };
  const UNIT_WIDTHS = { long: "unit-width-full-name", short: "unit-width-short", narrow: "unit-width-narrow" };
  const LIST_TYPES = { conjunction: "conjunction", disjunction: "disjunction", unit: "unit" };
  const MAX_CACHED_FORMATTERS = 500;
  const zoneNameFormatters = new Map();

  // Luxon passes its own options along with the user's, so only ECMA-402 options can be rejected.
  function rejectOptions(options, names) {
    const name = names.find((candidate) => options[candidate] !== undefined);
    if (name) throwUnsupported(`The option \`${name}\``, "Remove it");
  }

  function DateTimeFormat(locale, options = {}) {
    rejectOptions(options, ["calendar", "dayPeriod", "numberingSystem"]);
    // Luxon creates a formatter each time that it needs the name of a zone.
    const key = options.timeZoneName && JSON.stringify([locale, options]);
    if (!key) return loadLibrary("dates").createFormatter(locale, options);
    if (zoneNameFormatters.size > MAX_CACHED_FORMATTERS) zoneNameFormatters.clear();
    if (!zoneNameFormatters.has(key)) zoneNameFormatters.set(key, Object.freeze(loadLibrary("dates").createFormatter(locale, options)));
    return zoneNameFormatters.get(key);
  }

  function NumberFormat(locale, options) {
    rejectOptions(options, ["numberingSystem", "roundingMode", "roundingIncrement", "roundingPriority", "trailingZeroDisplay"]);
    const { createFormatter, OPTIONS } = loadLibrary("numbers");
    const numberOptions = Object.fromEntries(OPTIONS.map((name) => [name, options[name]]));
    if (options.style !== "unit") return { format: createFormatter(locale, numberOptions) };
    const unitSkeleton = `unit/${options.unit} ${mapOption(options, "unitDisplay", UNIT_WIDTHS)}`;
    return { format: createFormatter(locale, { ...numberOptions, style: "decimal" }, unitSkeleton) };
  }

  function ListFormat(locale, options) {
    const settings = [resolveLocale(locale), mapOption(options, "type", LIST_TYPES), mapOption(options, "style", WIDTHS)];
    return { format: (elements) => callNativeFunction("formatList", ...settings, elements) };
  }

  function RelativeTimeFormat(locale, options) {
    const numeric = mapOption(options, "numeric", { always: "always", auto: "auto" }) ?? "always";
    const settings = [resolveLocale(locale), mapOption(options, "style", WIDTHS) ?? "long", numeric];
    return {
      format: (count, unit) => callNativeFunction("formatRelativeTime", ...settings, Object.is(count, -0) ? "-0" : String(count), unit.replace(/s$/, "")),
    };
  }

  class Locale {
    constructor(locale) {
      this.locale = resolveLocale(locale);
    }
    getWeekInfo() {
      // Luxon caches the result, so every expression shares it.
      const weekInfo = callNativeFunction("getWeekInfo", this.locale);
      Object.freeze(weekInfo.weekend);
      return Object.freeze(weekInfo);
    }
  }

  return { DateTimeFormat, NumberFormat, ListFormat, RelativeTimeFormat, Locale };
};
