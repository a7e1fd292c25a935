// URL, parsed by Ada as in Node, and URLSearchParams.
({ callNativeFunction, loadLibrary, coercion }) => {
  function toText(value) {
    if (typeof value !== "string") coercion.checkTextArgument(value);
    return `${value}`.toWellFormed();
  }


  const decodeComponent = (part) =>
    part
      .replaceAll("+", " ")
      .replace(/(?:%[\da-f]{2})+/gi, (escapes) => loadLibrary("text").decode(Uint8Array.fromHex(escapes.replaceAll("%", ""))));

  const encodeComponent = (part) =>
    encodeURIComponent(part)
      .replace(/[!'()~]/g, (character) => `%${character.charCodeAt(0).toString(16).toUpperCase()}`)
      .replaceAll("%20", "+");

  const parseQuery = (query) =>
    query
      .replace(/^\?/, "")
      .split("&")
      .filter(Boolean)
      .map((pair) => /^([^=]*)=?(.*)$/s.exec(pair).slice(1).map(decodeComponent));

  // Binds a URLSearchParams to a URL: sets its pairs from `query`, and its `onChange` callback.
  let bindParameters;

  class URLSearchParams {
    #pairs = [];
    #onChange;
    static {
      bindParameters = (parameters, query, onChange) => {
        parameters.#pairs = parseQuery(query);
        parameters.#onChange = onChange;
      };
    }
    constructor(init = "") {
      if (Object(init) !== init) this.#pairs = parseQuery(toText(init ?? ""));
      else for (const pair of init[Symbol.iterator] ? init : Object.entries(init)) {
        if (typeof pair === "string" || pair.length !== 2) throw new TypeError("Each query pair must be [name, value]");
        this.append(...pair);
      }
    }
    #setPairs(pairs) {
      this.#pairs = pairs;
      this.#onChange?.(this.toString());
    }
    #createMatcher(name, value) {
      return (pair) => pair[0] === toText(name) && (value === undefined || pair[1] === toText(value));
    }
    get size() {
      return this.#pairs.length;
    }
    append(name, value) {
      this.#pairs.push([toText(name), toText(value)]);
      this.#setPairs(this.#pairs);
    }
    delete(name, value) {
      const matches = this.#createMatcher(name, value);
      this.#setPairs(this.#pairs.filter((pair) => !matches(pair)));
    }
    get(name) {
      return this.getAll(name)[0] ?? null;
    }
    getAll(name) {
      return this.#pairs.filter(this.#createMatcher(name)).map((pair) => pair[1]);
    }
    has(name, value) {
      return this.#pairs.some(this.#createMatcher(name, value));
    }
    set(name, value) {
      const first = this.#pairs.find(this.#createMatcher(name));
      if (!first) return this.append(name, value);
      first[1] = toText(value);
      this.#setPairs(this.#pairs.filter((pair) => pair === first || pair[0] !== first[0]));
    }
    sort() {
      this.#setPairs(this.#pairs.sort(([a], [b]) => (a < b ? -1 : +(a > b))));
    }
    *entries() {
      for (let index = 0; index < this.#pairs.length; index++) yield [...this.#pairs[index]];
    }
    keys() {
      return this.entries().map(([name]) => name);
    }
    values() {
      return this.entries().map(([, value]) => value);
    }
    forEach(callback, receiver) {
      for (const [name, value] of this) callback.call(receiver, value, name, this);
    }
    toString() {
      return this.#pairs.map((pair) => pair.map(encodeComponent).join("=")).join("&");
    }
    [Symbol.iterator]() {
      return this.entries();
    }
    get [Symbol.toStringTag]() {
      return "URLSearchParams";
    }
  }

  const parse = (url, base) => callNativeFunction("parseUrl", toText(url), base === undefined ? null : toText(base), null);

  class URL {
    #parts;
    #parameters = null;
    constructor(url, base) {
      this.#parts = parse(url, base);
      if (!this.#parts) throw Object.assign(new TypeError("Invalid URL"), { code: "ERR_INVALID_URL" });
    }
    static canParse(url, base) {
      return parse(url, base) !== null;
    }
    static parse(url, base) {
      return URL.canParse(url, base) ? new URL(url, base) : null;
    }
    #set(part, value) {
      this.#parts = part === "href" ? new URL(value).#parts : callNativeFunction("parseUrl", this.href, null, [part, toText(value)]);
    }
    #bindParameters() {
      bindParameters(this.#parameters, this.search, (query) => this.#set("search", query));
    }
    static {
      const settable = ["href", "protocol", "username", "password", "host", "hostname", "port", "pathname", "search", "hash"];
      for (const part of settable) {
        Object.defineProperty(this.prototype, part, {
          get() {
            return this.#parts[part];
          },
          set(value) {
            this.#set(part, value);
            if (this.#parameters) this.#bindParameters();
          },
        });
      }
    }
    get origin() {
      return this.#parts.origin;
    }
    get searchParams() {
      if (!this.#parameters) {
        this.#parameters = new URLSearchParams();
        this.#bindParameters();
      }
      return this.#parameters;
    }
    toString() {
      return this.href;
    }
    toJSON() {
      return this.href;
    }
    get [Symbol.toStringTag]() {
      return "URL";
    }
  }

  return { URL, URLSearchParams };
};
