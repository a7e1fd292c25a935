// The locale methods of text and lists. QuickJS has them too, but ignores the locale.
({ loadLibrary, throwUnsupported, checkOptions }) => {
  const { resolveLocale, mapOption } = loadLibrary("locales");
  // ICU's order for English and the languages that share it: base characters, then accents.
  const BASES = "\t\n\v\f\r _-–—,;:!¡?¿.'‘’\"“”«»()[]{}§¶@*/\\&#%•`^°©®+±÷×<=>|~¢$£¥€0123456789abcdefghijklmnopqrstuvwxyz";
  const ACCENTS = "\u0301\u0300\u0306\u0302\u030c\u030a\u0308\u030b\u0303\u0307\u0338\u0327\u0328\u0304\u0335";
  const STROKED = { ø: "o\u0338", Ø: "O\u0338", ł: "l\u0335", Ł: "L\u0335", đ: "d\u0335", Đ: "D\u0335" };
  const SUPPORTED_LOCALES = /^(en|de|fr|id|it|nl|pt)\b(?!-CA)|^en/;
  const LEVELS = { base: [0], accent: [0, 1], case: [0, 2], variant: [0, 1, 2] };
  const SORT_KEY_CACHE_SIZE = 200_000;
  const sortKeyCaches = [new Map(), new Map()];
  const fromCharCode = String.fromCharCode;

  // Returns a sort key for each level (letter, accent, case). Keys compare by code unit in collation order.
  function computeSortKeys(text, numeric) {
    const keys = ["", "", ""];
    const appendWeights = (...weights) => weights.forEach((weight, level) => (keys[level] += weight));
    const decomposed = text.normalize("NFD").replace(/[øØłŁđĐ]/g, (letter) => STROKED[letter]);
    for (const part of decomposed.match(numeric ? /\d+|[^]/gu : /[^]/gu) ?? []) {
      const lower = part.toLowerCase();
      if (numeric && /\d/.test(part)) {
        const digits = part.replace(/^0+(?=\d)/, "");
        appendWeights(fromCharCode(BASES.indexOf("0")) + fromCharCode(digits.length) + digits, "\0", "\0");
      } else if (BASES.includes(lower)) appendWeights(fromCharCode(BASES.indexOf(lower)), "\0", part === lower ? "\0" : "\x02");
      else if (ACCENTS.includes(part)) appendWeights("", fromCharCode(1 + ACCENTS.indexOf(part)), "");
      else if (part === "ß") appendWeights(fromCharCode(BASES.indexOf("s")).repeat(2), "\0\x7f\0", "\x01\x01");
      else {
        const code = part.codePointAt(0).toString(16).toUpperCase().padStart(4, "0");
        throwUnsupported(`\`localeCompare\` of text with U+${code}`, "Compare by code with `(a > b) - (a < b)`");
      }
    }
    return keys;
  }

  function getSortKeys(text, numeric) {
    const cache = sortKeyCaches[+numeric];
    if (cache.size > SORT_KEY_CACHE_SIZE) cache.clear();
    if (text.length > 100) return computeSortKeys(text, numeric);
    return cache.get(text) ?? cache.set(text, computeSortKeys(text, numeric)).get(text);
  }

  function localeCompare(left, right, locale, options) {
    if (locale !== undefined && !SUPPORTED_LOCALES.test(resolveLocale(locale))) {
      throwUnsupported(`\`localeCompare\` in the locale \`${locale}\``, "Use en, de, fr, id, it, nl or pt");
    }
    if (options) checkOptions("localeCompare", options, ["numeric", "sensitivity"]);
    const numeric = Boolean(options?.numeric);
    const [a, b] = [getSortKeys(`${left}`, numeric), getSortKeys(`${right}`, numeric)];
    for (const level of (options && mapOption(options, "sensitivity", LEVELS)) ?? LEVELS.variant) {
      if (a[level] !== b[level]) return a[level] < b[level] ? -1 : 1;
    }
    return 0;
  }

  const createCaseConverter = (method) => (text, locale) => {
    if (resolveLocale(locale).startsWith("tr")) throwUnsupported("Changing case in the locale `tr`", "Replace its `i` and `I` first");
    return `${text}`[method]();
  };

  return {
    localeCompare,
    toLocaleUpperCase: createCaseConverter("toUpperCase"),
    toLocaleLowerCase: createCaseConverter("toLowerCase"),
    toLocaleString: (list, ...rest) => Array.from(list, (element) => element?.toLocaleString(...rest) ?? "").join(","),
  };
};
