// `toLocaleString` of numbers: the options of ECMA-402, as an ICU number skeleton.
({ callNativeFunction, loadLibrary, checkOptions }) => {
  const { resolveLocale, mapOption } = loadLibrary("locales");
  const OPTIONS = [
    ...["style", "currency", "currencyDisplay", "notation", "compactDisplay", "signDisplay", "useGrouping"],
    ...["minimumIntegerDigits", "minimumFractionDigits", "maximumFractionDigits"],
    ...["minimumSignificantDigits", "maximumSignificantDigits"],
  ];
  const WIDTHS = { symbol: "", narrowSymbol: "unit-width-narrow", code: "unit-width-iso-code", name: "unit-width-full-name" };
  const SIGNS = { auto: "", always: "sign-always", never: "sign-never", exceptZero: "sign-except-zero" };
  const GROUPS = { true: "group-on-aligned", always: "group-on-aligned", false: "group-off", auto: "group-auto", min2: "group-min2" };

  function readIntegerOption(options, name, min, max) {
    if (options[name] === undefined) return undefined;
    const value = Number(options[name]);
    if (!(value >= min && value <= max)) throw new RangeError(`${name} value is out of range.`);
    return Math.floor(value);
  }

  function buildDigitPattern(required, optional, min, max, name) {
    if (min > max) throw new RangeError(`${name} value is out of range.`);
    return required.repeat(min) + optional.repeat(max - min);
  }

  function buildCurrencyStem({ currency }) {
    if (currency === undefined) throw new TypeError("Currency code is required with currency style.");
    if (!/^[a-z]{3}$/i.test(currency)) throw new RangeError(`Invalid currency code : ${currency}`);
    return `currency/${currency.toUpperCase()}`;
  }

  function buildPrecisionStem(options, style, isCompact) {
    const minSignificant = readIntegerOption(options, "minimumSignificantDigits", 1, 21);
    const maxSignificant = readIntegerOption(options, "maximumSignificantDigits", 1, 21);
    if (minSignificant || maxSignificant) return buildDigitPattern("@", "#", minSignificant ?? 1, maxSignificant ?? 21, "maximumSignificantDigits");
    let minFraction = readIntegerOption(options, "minimumFractionDigits", 0, 20);
    let maxFraction = readIntegerOption(options, "maximumFractionDigits", 0, 20);
    if (isCompact && minFraction === undefined && maxFraction === undefined) return "precision-integer/@@r";
    const currencyDigits = style === "currency" && (/\.(0+)/.exec(callNativeFunction("formatNumber", "en", buildCurrencyStem(options), "0"))?.[1].length ?? 0);
    minFraction ??= Math.min(currencyDigits || 0, maxFraction ?? Infinity);
    maxFraction ??= Math.max(minFraction, style === "decimal" ? 3 : currencyDigits || 0);
    return `.${buildDigitPattern("0", "#", minFraction, maxFraction, "maximumFractionDigits")}`;
  }

  function buildSkeleton(options) {
    checkOptions("toLocaleString", options, OPTIONS);
    const style = mapOption(options, "style", { decimal: "decimal", currency: "currency", percent: "percent" }) ?? "decimal";
    const compact = `compact-${mapOption(options, "compactDisplay", { short: "short", long: "long" }) ?? "short"}`;
    const notation = mapOption(options, "notation", { standard: "", compact, scientific: "scientific", engineering: "engineering" });
    const parts = [
      style === "currency" && `${buildCurrencyStem(options)} ${mapOption(options, "currencyDisplay", WIDTHS) ?? ""}`,
      style === "percent" && "percent scale/100",
      notation,
      buildPrecisionStem(options, style, notation === compact),
      mapOption(options, "signDisplay", SIGNS),
      mapOption(options, "useGrouping", GROUPS) ?? (notation === compact && "group-min2"),
      `integer-width/*${"0".repeat(readIntegerOption(options, "minimumIntegerDigits", 1, 21) ?? 1)}`,
      "rounding-mode-half-up",
    ];
    return parts.filter(Boolean).join(" ");
  }

  // `unitSkeleton` names a measure unit and its width, for Luxon's durations.
  function createFormatter(locale, options, unitSkeleton = "") {
    const [tag, skeleton] = [resolveLocale(locale), `${buildSkeleton(options)} ${unitSkeleton}`.trim()];
    return (value) => callNativeFunction("formatNumber", tag, skeleton, Object.is(value, -0) ? "-0" : String(value));
  }

  const toLocaleString = (number, locale, options = {}) => createFormatter(locale, options)(number.valueOf());

  return { toLocaleString, createFormatter, OPTIONS };
};
