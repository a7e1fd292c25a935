// `Date.parse` with the results of V8: ISO 8601 first, then its rules for other formats.
() => {
  const ISO_DATE = /^(\d{4}|[+-]\d{6})(?!\d)(?:-(?:(0[1-9]|1[0-2])(?!\d)(?:-(?:(0[1-9]|[12]\d|3[01])(?!\d))?)?)?)?/;
  const ISO_TIME = /^T(\d\d):(\d\d)(?::(\d\d)(?:\.(\d+))?)?(?:Z|([+-])([01]\d|2[0-3]):?([0-5]\d))?$/i;
  const TOKEN = /(\d+)|([^\0-@\s]+)|\s+|[^]/y;
  const MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split(" ");
  const ZONE_HOURS = new Map(Object.entries({ z: 0, ut: 0, utc: 0, gmt: 0, edt: -4, est: -5, cdt: -5, cst: -6, mdt: -6, mst: -7, pdt: -7, pst: -8 }));
  const MAX_TIMESTAMP = 8.64e15;
  const CYCLE_MS = 146_097 * 86_400_000;

  const isBetween = (value, min, max) => value >= min && value <= max;
  const isSign = (token) => token?.text === "+" || token?.text === "-";
  const parseFraction = (digits) => Number(digits.padEnd(3, "0").slice(0, 3));

  // A comment in parentheses, which may nest, is one token.
  function tokenize(text) {
    const tokens = [];
    const pattern = new RegExp(TOKEN);
    let depth = 0;
    for (let match; (match = pattern.exec(text)); ) {
      const [tokenText, digits, word] = match;
      if (!depth) tokens.push({ text: tokenText, number: digits && Number(digits), word: word?.toLowerCase() });
      if (tokenText === "(") depth++;
      else if (tokenText === ")" && depth) depth--;
    }
    return tokens;
  }

  // Adds the tokens of `text` to `fields`. Returns false on a syntax error.
  function readLegacyFields(text, fields) {
    const { date, time } = fields;
    const tokens = tokenize(text);
    let index = 0;
    let hasNumber = date.length > 0;
    const skipSymbol = (symbol) => tokens[index]?.text === symbol && ++index;
    const expectsTimePart = (number) => (time.length === 3 ? number < 1000 : isBetween(time.length, 1, 2) && number < 60);
    const finishTime = (number) => {
      if (time.length < 4) time.push(number);
      while (time.length < 4) time.push(0);
    };

    function readNumber(number) {
      if (skipSymbol(":")) {
        if (skipSymbol(":")) return time.length === 0 && time.push(number, 0);
        if (time.push(number) > 4) return false;
        skipSymbol(".");
      } else if (skipSymbol(".") && expectsTimePart(number)) {
        time.push(number);
        if (tokens[index]?.number === undefined) return false;
        finishTime(parseFraction(tokens[index++].text));
      } else if (fields.zoneHours !== undefined && fields.zoneMinutes === undefined && number < 60) {
        fields.zoneMinutes = number;
      } else if (expectsTimePart(number)) {
        finishTime(number);
        const next = tokens[index];
        return !next || next.word === "z" || isSign(next) || next.text.trim() === "";
      } else {
        if (date.push(number) > 3) return false;
        skipSymbol("-");
      }
      return true;
    }

    function readWord(word) {
      const monthIndex = MONTHS.indexOf(word.slice(0, 3));
      if ((word === "am" || word === "pm") && time.length) fields.meridiemHours = word === "pm" ? 12 : 0;
      else if (monthIndex >= 0) {
        fields.namedMonth = monthIndex + 1;
        skipSymbol("-");
      } else if (ZONE_HOURS.has(word) && hasNumber) {
        const hours = ZONE_HOURS.get(word);
        Object.assign(fields, { zoneSign: hours < 0 ? -1 : 1, zoneHours: Math.abs(hours), zoneMinutes: 0 });
      } else return !hasNumber && tokens[index]?.number === undefined;
      return true;
    }

    function readOffset(sign) {
      const digits = tokens[index]?.number === undefined ? "" : tokens[index++].text;
      const number = Number(digits);
      fields.zoneSign = sign === "-" ? -1 : 1;
      if (tokens[index]?.text === ":") Object.assign(fields, { zoneHours: number, zoneMinutes: undefined });
      else if (isBetween(digits.length, 1, 2)) Object.assign(fields, { zoneHours: number, zoneMinutes: 0 });
      else if (isBetween(digits.length, 3, 4)) Object.assign(fields, { zoneHours: Math.floor(number / 100), zoneMinutes: number % 100 });
      else return false;
      return true;
    }

    while (index < tokens.length) {
      const token = tokens[index++];
      if (token.number !== undefined) {
        hasNumber = true;
        if (!readNumber(token.number)) return false;
      } else if (token.word) {
        if (!readWord(token.word)) return false;
      } else if (isSign(token) && (time.length || (fields.zoneHours === 0 && fields.zoneMinutes === 0))) {
        hasNumber = true;
        if (!readOffset(token.text)) return false;
      } else if ((isSign(token) || token.text === ")") && hasNumber) return false;
    }
    return true;
  }

  // Returns [year, month, day]. A missing number is 1, so a missing year is 2001.
  function orderDateFields({ date: [first, second = 1, third = 1], namedMonth, isIso }) {
    const startsWithYear = isIso || !isBetween(first, 1, 31);
    let [year, month, day] = startsWithYear ? [first, second, third] : [third, first, second];
    if (namedMonth) [year, month, day] = startsWithYear ? [first, namedMonth, second] : [second, namedMonth, first];
    if (!isIso && isBetween(year, 0, 99)) year += year < 50 ? 2000 : 1900;
    return [year, month, day];
  }

  function computeTimestamp(fields) {
    const { meridiemHours, zoneSign = 1, zoneHours = 0, zoneMinutes = 0 } = fields;
    const [year, month, day] = orderDateFields(fields);
    const [clockHour = 0, minute = 0, second = 0, millisecond = 0] = fields.time;
    if (meridiemHours !== undefined && clockHour > 12) return NaN;
    const hour = meridiemHours === undefined ? clockHour : (clockHour % 12) + meridiemHours;
    const isValidTime = hour === 24 ? minute + second + millisecond === 0 : hour < 24 && minute < 60 && second < 60 && millisecond < 1000;
    if (!isValidTime || !isBetween(month, 1, 12) || !isBetween(day, 1, 31)) return NaN;
    // `Date.UTC` maps the years 0 to 99 to the 1900s, so those move by one 400-year cycle.
    const cycleCount = isBetween(year, 0, 99) ? 1 : 0;
    const utcMinute = minute - zoneSign * (zoneHours * 60 + zoneMinutes);
    const timestamp = Date.UTC(year + 400 * cycleCount, month - 1, day, hour, utcMinute, second, millisecond) - cycleCount * CYCLE_MS;
    return Math.abs(timestamp) <= MAX_TIMESTAMP ? timestamp : NaN;
  }

  function parseDate(text) {
    const [isoPrefix = "", ...isoDate] = ISO_DATE.exec(text) ?? [];
    if (isoDate[0] === "-000000") return NaN;
    const remainder = text.slice(isoPrefix.length);
    const fields = { date: isoDate.filter(Boolean).map(Number), time: [] };
    const hasIsoDate = isoPrefix !== "" && !isoPrefix.endsWith("-");
    if (hasIsoDate && !remainder) return computeTimestamp({ ...fields, isIso: true });
    if (hasIsoDate && /^T(?![a-z])/i.exec(remainder)) {
      const match = ISO_TIME.exec(remainder);
      if (!match) return NaN;
      const [, hour, minute, second = 0, fraction = "", sign, zoneHours = 0, zoneMinutes = 0] = match;
      const time = [+hour, +minute, +second, parseFraction(fraction)];
      return computeTimestamp({ ...fields, time, isIso: true, zoneSign: sign === "-" ? -1 : 1, zoneHours: +zoneHours, zoneMinutes: +zoneMinutes });
    }
    return readLegacyFields(remainder, fields) && fields.date.length ? computeTimestamp(fields) : NaN;
  }

  return { parseDate };
};
