// n8n's extension methods of strings. Each takes its receiver first.
({ loadLibrary, loadVendored }) => {
  const { throwExpressionError } = loadLibrary("n8n/errors");
  const { raw } = String;
  const HASHES = { __proto__: null, md5: "md5", sha1: "sha1", sha224: "sha224", sha256: "sha256", sha384: "sha384", sha512: "sha512", sha3: "sha3-512" };
  const NUMERIC_DATE_UNITS = ["ms", "s", "us", "excel"];
  // The currency symbols that number parsing ignores. The first alternative that matches is removed.
  const CURRENCY = /Lek|B[rs]|B\/\.|(?:BZ|RD|J|C|NT|TT|Z)\$|KM|Kč|R[bpM]|k[nr]|Ft|MT|Gs|S\/\.|CHF|zł|lei|лв|ден|Дин\.|[$¢£¥€ƒ؋៛﷼฿₡₦₨₩₪₫₭₮₱₴₹₺₼₽LPQRS]/g;

  const HOST = raw`(?:[\w-]+\.)+(?:[a-z]{2,}|xn--[a-z\d]+)|localhost|\d{1,3}(?:\.\d{1,3}){3}`;
  const SCHEME = "(?:https?|ftp)://";
  const AFTER_HOST = raw`(?::\d+)?(?:[/?#]\S*)?$`;
  const URL_PATTERN = raw`${SCHEME}(?:${HOST})\S*`;
  const ANY_URL = new RegExp(URL_PATTERN, "i");
  const WHOLE_URL = new RegExp(`^${URL_PATTERN}$`, "i");
  const WHOLE_DOMAIN = new RegExp(raw`^(?:www\.)?(?:${HOST})${AFTER_HOST}`, "i");
  const DOMAIN_IN_URL = new RegExp(raw`^(?:${SCHEME})?(?:mailto:)?(?://)?((?:www\.)?(?:${HOST}))${AFTER_HOST}`, "i");
  const ATOM = raw`[^\s"(),.:;<>@[\\\]]+`;
  const EMAIL = new RegExp(raw`(?:${ATOM}(?:\.${ATOM})*|".+")@(\[\d{1,3}(?:\.\d{1,3}){3}\]|(?:[a-z\d-]+\.)+[a-z]{2,})`, "i");

  // Applied in this order. Each match is replaced by its group `text`, or else removed.
  const MARKDOWN_SYNTAX = [
    /^(?<text>\s*)(?:[-+*]|\d\.)\s+/gm, // list markers
    /(?<text>\n)==+/g, // heading underlines
    /~~/g,
    /```.*\n/g,
    /<[-\w\s"'(),./:;=|]+[>|\\]/g, // HTML tags
    /^[-=][-=]+\s*$/g,
    /\[\^.+?\](?:: .*$)?/g, // footnotes
    /\s?\s?\[.*?\]: .*$/g, // link definitions
    /!\[.*?\][([].*?[)\]]/g, // images
    /\[(?<text>.*?)\][([].*?[)\]]/g, // links
    />/g,
    /^#{1,6}\s*(?<text>[^#]*)#{0,6}/gm, // headings
    /(?<mark>[_*]{1,3})(?<text>\S.*?\S)\k<mark>/g, // emphasis
    /(?<mark>```+)(?<text>.*?)\k<mark>/g,
    /^---+\s*$/g,
    /`(?<text>.+?)`/g,
    /(?<text>\n\n)\n+/g,
  ];

  const removeMarkdown = (text) => MARKDOWN_SYNTAX.reduce((rest, pattern) => rest.replace(pattern, pattern.source.includes("<text>") ? "$<text>" : ""), text);
  const encodeBase64 = (text) => loadLibrary("text").encode(text).toBase64();
  const isEmail = (text) => !text.includes(" ") && text.includes("@") && EMAIL.test(text);

  function hash(text, algorithm) {
    const name = algorithm?.toLowerCase() ?? "md5";
    if (name === "base64") return encodeBase64(text);
    if (!HASHES[name]) throwExpressionError(`The algorithm of \`hash()\` must be one of ${Object.keys(HASHES).join(", ")}, base64`);
    return loadLibrary("crypto").crypto.hash(HASHES[name], text);
  }

  function parseNumber(text, parse, description) {
    const number = parse(text.replace(CURRENCY, ""));
    return Number.isNaN(number) ? throwExpressionError(`the text is not ${description}`) : number;
  }

  const toInt = (text, radix) => parseNumber(text, (digits) => parseInt(digits, radix), "an integer");

  function toFloat(text) {
    if (text.includes(",")) throwExpressionError("the text has a comma, and the decimal separator must be a point");
    return parseNumber(text, parseFloat, "a number");
  }

  function toDate(text) {
    const date = new Date(text);
    if (Number.isNaN(date.getTime())) throwExpressionError("the text is not a date");
    if (!text.includes(":")) date.setUTCHours(0, 0, 0);
    return date;
  }

  function toDateTime(text, format) {
    const { DateTime } = loadLibrary("n8n/luxon");
    if (NUMERIC_DATE_UNITS.includes(format)) return loadLibrary("n8n/number-methods").toDateTime(Number(text), format);
    if (format && typeof format !== "string") throwExpressionError("The format of `toDateTime()` must be a string");
    if (format) return DateTime.fromFormat(text, format);
    for (const parser of ["fromISO", "fromHTTP", "fromRFC2822", "fromSQL"]) {
      const parsed = DateTime[parser](text.trim(), { setZone: true });
      if (parsed.isValid) return parsed;
    }
    const timestamp = Date.parse(text.trim());
    if (Number.isNaN(timestamp)) throwExpressionError("the text is not a date. Pass its format, as in `toDateTime('dd/MM/yyyy')`");
    return DateTime.fromMillis(timestamp);
  }

  function parseJson(text) {
    try {
      return JSON.parse(text);
    } catch (error) {
      throwExpressionError(`the text is not JSON: ${error.message}`);
    }
  }

  function toSentenceCase(text) {
    const start = text.search(/\p{L}/u);
    if (start < 0) return text;
    const lowerCase = text.slice(0, start) + text.slice(start).toLowerCase();
    return lowerCase.replace(/[^.!?]+/g, (sentence) => sentence.replace(/\p{L}/u, (letter) => letter.toUpperCase()));
  }

  function extractUrlPath(text) {
    const match = /^[a-z][a-z\d+.-]*:\/\/(?!$)[^/?#]*([^?#]*)/i.exec(text);
    return match ? match[1] || "/" : undefined;
  }

  let titleCase;
  let asciiByCharacter;

  // Chinese characters become syllables, with a space between them.
  function replaceSpecialChars(text) {
    asciiByCharacter ??= loadVendored("transliteration-charmap.js", "exports.charmap", { exports: {} });
    const characters = [...text];
    const isChinese = (character) => /\p{Script=Han}/u.test(character ?? "");
    return characters
      .map((character, index) => {
        const ascii = asciiByCharacter[character] || "?";
        return isChinese(characters[index - 1]) && !/[\s\p{P}]/u.test(ascii) ? ` ${ascii}` : ascii;
      })
      .join("");
  }

  return {
    __proto__: null,
    isEmpty: (text) => text === "",
    isNotEmpty: (text) => text !== "",
    length: (text) => text.length,
    hash,
    base64Encode: encodeBase64,
    base64Decode: (text) => new (loadLibrary("text").TextDecoder)().decode(Uint8Array.fromBase64(text.replaceAll("-", "+").replaceAll("_", "/").replace(/[^a-z\d+/]/gi, ""))),
    urlEncode: (text, isWholeUrl) => (isWholeUrl ? encodeURI : encodeURIComponent)(text),
    urlDecode: (text, isWholeUrl) => (isWholeUrl ? decodeURI : decodeURIComponent)(text),
    quote: (text, mark = '"') => mark + text.replaceAll("\\", "\\\\").split(mark).join(`\\${mark}`) + mark,
    removeMarkdown,
    removeTags: (text) => text.replace(/<[^>]*(?:>|$)/g, ""),
    replaceSpecialChars,
    toTitleCase: (text) => (titleCase ??= loadVendored("title-case.js", "exports.titleCase", { exports: {} }))(text),
    toSentenceCase,
    toSnakeCase: (text) => text.toLowerCase().replace(/[- ]/g, "_").replace(/[!-/:-@[-^`{-~\u2000-\u206f\u2e00-\u2e7f]/g, ""),
    toBoolean: (text) => !["", "0", "false", "no"].includes(text.toLowerCase()),
    toNumber: (text) => parseNumber(text, Number, "a number"),
    toInt,
    toWholeNumber: toInt,
    toFloat,
    toDecimalNumber: toFloat,
    toDate,
    toDateTime,
    toJsonString: (text) => JSON.stringify(text),
    parseJson,
    isNumeric: (text) => !text.includes(" ") && text.trim() !== "" && !Number.isNaN(Number(text)),
    isUrl: (text) => WHOLE_URL.test(text),
    isDomain: (text) => WHOLE_DOMAIN.test(text),
    isEmail,
    extractEmail: (text) => (text.includes("@") ? EMAIL.exec(text)?.[0] : undefined),
    extractDomain: (text) => (isEmail(text) ? EMAIL : DOMAIN_IN_URL).exec(text)?.[1],
    extractUrl: (text) => ANY_URL.exec(text)?.[0],
    extractUrlPath,
  };
};
