// Words errors as V8 does, since n8n's Code nodes copy `error.message` into their items.
() => {
  const CONTEXT_LENGTH = 10;
  const WHITESPACE = /[ \t\n\r]*/y;
  const STRING_CHARACTERS = /[^"\\\0-\x1f]*/y;

  function translateError(error) {
    const match = error instanceof TypeError && /^cannot read property '(.*)' of (null|undefined)$/.exec(error.message);
    if (match) error.message = `Cannot read properties of ${match[2]} (reading '${match[1]}')`;
  }

  // Throws V8's SyntaxError for the first fault in the JSON text `text`.
  function checkJson(text) {
    let index = 0;

    function consume(pattern) {
      pattern.lastIndex = index;
      return pattern.test(text) && ((index = pattern.lastIndex), true);
    }

    const consumeToken = (character) => consume(WHITESPACE) && text[index] === character && ++index;

    function throwAtPosition(description) {
      const lines = text.slice(0, index).split(/\r\n?|\n/);
      throw new SyntaxError(`${description} JSON at position ${index} (line ${lines.length} column ${lines.at(-1).length + 1})`);
    }

    function throwUnexpectedToken() {
      if (index >= text.length) throw new SyntaxError("Unexpected end of JSON input");
      if (/[-\d"]/.test(text[index])) throwAtPosition(`Unexpected ${text[index] === '"' ? "string" : "number"} in`);
      if (["undefined", "NaN", "Infinity", "[object Object]"].includes(text)) throw new SyntaxError(`"${text}" is not valid JSON`);
      const isLong = text.length > 2 * CONTEXT_LENGTH;
      const [isStartCut, isEndCut] = [isLong && index >= CONTEXT_LENGTH, isLong && index < text.length - CONTEXT_LENGTH];
      const excerpt = text.slice(isStartCut ? index - CONTEXT_LENGTH : 0, isEndCut ? index + CONTEXT_LENGTH : text.length);
      throw new SyntaxError(`Unexpected token '${text[index]}', ${isStartCut ? "..." : ""}"${excerpt}"${isEndCut ? "..." : ""} is not valid JSON`);
    }

    function checkString() {
      while (consume(STRING_CHARACTERS) && !consume(/"/y)) {
        if (index >= text.length) throwAtPosition("Unterminated string in");
        if (!consume(/\\/y)) throwAtPosition("Bad control character in string literal in");
        if (index >= text.length) throwUnexpectedToken();
        if (consume(/["\\/bfnrt]|u[\da-fA-F]{4}/y)) continue;
        throwAtPosition(consume(/u[\da-fA-F]*/y) ? "Bad Unicode escape in" : "Bad escaped character in");
      }
    }

    function checkNumber() {
      if (!consume(/0|[1-9]\d*/y)) throwAtPosition("No number after minus sign in");
      if (/\d/.test(text[index] ?? "")) throwUnexpectedToken();
      if (consume(/\./y) && !consume(/\d+/y)) throwAtPosition("Unterminated fractional number in");
      if (consume(/[eE][-+]?/y) && !consume(/\d+/y)) throwAtPosition("Exponent part is missing a number in");
    }

    function checkObject() {
      if (consumeToken("}")) return;
      let isFirst = true;
      do {
        if (!consumeToken('"')) throwAtPosition(isFirst ? "Expected property name or '}' in" : "Expected double-quoted property name in");
        checkString();
        if (!consumeToken(":")) throwAtPosition("Expected ':' after property name in");
        checkValue();
        isFirst = false;
      } while (consumeToken(","));
      if (!consumeToken("}")) throwAtPosition("Expected ',' or '}' after property value in");
    }

    function checkArray() {
      if (consumeToken("]")) return;
      do checkValue();
      while (consumeToken(","));
      if (!consumeToken("]")) throwAtPosition("Expected ',' or ']' after array element in");
    }

    function checkValue() {
      if (consumeToken("{")) return checkObject();
      if (consumeToken("[")) return checkArray();
      if (consumeToken('"')) return checkString();
      if (consume(/-|(?=\d)/y)) return checkNumber();
      const literal = ["true", "false", "null"].find((word) => word[0] === text[index]) ?? throwUnexpectedToken();
      for (const character of literal) text[index] === character ? index++ : throwUnexpectedToken();
    }

    checkValue();
    if (consume(WHITESPACE) && index < text.length) throwAtPosition("Unexpected non-whitespace character after");
  }

  // Returns V8's message for the invalid JSON `text`, or undefined if it is valid.
  function describeJsonError(text) {
    try {
      checkJson(text);
    } catch (error) {
      return error instanceof SyntaxError ? error.message : undefined;
    }
  }

  return { translateError, describeJsonError };
};
