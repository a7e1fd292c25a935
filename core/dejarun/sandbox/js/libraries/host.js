// The host API of a module: `fetch`, `storage` and `credentials`.
({ loadLibrary, throwUnsupported, checkData, checkOptions }) => {
  const toBase64 = (bytes) => bytes.toBase64();

  class Headers {
    #values = new Map();
    constructor(init = {}) {
      for (const [name, value] of init[Symbol.iterator] ? init : Object.entries(init)) {
        this.append(name, value);
      }
    }
    append(name, value) {
      this.set(name, this.has(name) ? `${this.get(name)}, ${normalizeHeaderValue(name, value)}` : value);
    }
    set(name, value) {
      this.#values.set(String(name).toLowerCase(), normalizeHeaderValue(name, value));
    }
    get(name) {
      return this.#values.get(String(name).toLowerCase()) ?? null;
    }
    has(name) {
      return this.get(name) !== null;
    }
    delete(name) {
      this.#values.delete(String(name).toLowerCase());
    }
    entries() {
      return [...this.#values].sort(([a], [b]) => (a < b ? -1 : 1)).values();
    }
    keys() {
      return this.entries().map(([name]) => name);
    }
    values() {
      return this.entries().map(([, value]) => value);
    }
    forEach(callback) {
      for (const [name, value] of this) callback(value, name, this);
    }
    [Symbol.iterator]() {
      return this.entries();
    }
    toJSON() {
      return Object.fromEntries(this);
    }
  }

  function normalizeHeaderValue(name, value) {
    if (value === undefined) throw new TypeError(`The header \`${name}\` is undefined`);
    return `${value}`.trim();
  }

  class Response {
    #response;
    constructor(response) {
      this.#response = response;
      this.status = response.status;
      this.statusText = response.statusText;
      this.ok = response.status >= 200 && response.status < 300;
      this.url = response.url;
      this.headers = new Headers(response.headers);
    }
    get body() {
      return throwUnsupported("A response's `body` stream", "Use `text()`, `json()` or `arrayBuffer()`");
    }
    async bytes() {
      const { text, base64 } = this.#response;
      return base64 ? Uint8Array.fromBase64(base64) : new TextEncoder().encode(text);
    }
    async arrayBuffer() {
      return (await this.bytes()).buffer;
    }
    async text() {
      return this.#response.text?.replace(/^\ufeff/, "") ?? new TextDecoder().decode(await this.bytes());
    }
    async json() {
      return JSON.parse(await this.text());
    }
  }

  // A credential's metadata. The secret never enters the sandbox, so reading `value` throws.
  class Credential {
    constructor(metadata) {
      Object.freeze(Object.assign(this, metadata));
    }
    get value() {
      const advice = `Pass \`{ credential: "${this.name}" }\` to \`fetch\`, which adds it to the request`;
      throw new TypeError(`A module cannot read a credential's value. ${advice}`);
    }
    get token() {
      return this.value;
    }
    [Symbol.toPrimitive]() {
      return this.value;
    }
  }

  function encodeBody(body, headers) {
    const withContentType = (type, text) => (headers.has("content-type") || headers.set("content-type", type), { body: text });
    if (body === undefined || body === null) return {};
    if (typeof body === "string") return withContentType("text/plain;charset=UTF-8", body.toWellFormed());
    if (body instanceof ArrayBuffer || ArrayBuffer.isView(body)) {
      return { base64: toBase64(loadLibrary("text").toBytes(body)) };
    }
    if (body[Symbol.toStringTag] === "URLSearchParams") {
      return withContentType("application/x-www-form-urlencoded;charset=UTF-8", String(body));
    }
    throw new TypeError("A `body` must be text, bytes or URLSearchParams. Use `JSON.stringify(body)`");
  }

  function buildRequest(url, options) {
    checkOptions("fetch", options, ["method", "headers", "body", "credential", "sideEffects"]);
    const headers = new Headers(options.headers);
    const method = String(options.method ?? "GET").toUpperCase();
    const body = encodeBody(options.body, headers);
    if (options.body != null && (method === "GET" || method === "HEAD")) {
      throw new TypeError(`A ${method} request cannot have a \`body\``);
    }
    const { credential } = options;
    if ("credential" in options && credential === undefined) throw new TypeError("`credential` is undefined");
    return {
      method,
      url: `${url}`,
      ...(headers.keys().next().done ? {} : { headers }),
      ...body,
      ...(credential == null ? {} : { credential: credential instanceof Credential ? credential.name : `${credential}` }),
    };
  }

  function normalizeStorageKey(key) {
    if (["string", "number", "bigint"].includes(typeof key)) return String(key);
    throw new TypeError(`A key of \`storage\` must be text, not ${key === null ? null : typeof key}`);
  }

  // `runHostCall(callback)` calls `callback(callHost)`, and returns a promise of its result.
  const createHostApi = (runHostCall) => ({
    fetch: (url, options) =>
      runHostCall((callHost) => {
        const { sideEffects } = (options ??= {});
        return new Response(callHost("fetch", buildRequest(url, options), sideEffects == null ? null : Boolean(sideEffects)));
      }),
    storage: {
      get: (key) => runHostCall((callHost) => callHost("load", normalizeStorageKey(key)).value),
      set: (key, value) => runHostCall((callHost) => void (checkData(value, null, 0), callHost("store", normalizeStorageKey(key), value))),
      delete: (key) => runHostCall((callHost) => void callHost("store", normalizeStorageKey(key))),
    },
    credentials: { get: (name) => runHostCall((callHost) => new Credential(callHost("credential", `${name}`))) },
  });

  return { createHostApi, Headers, objectsToFreeze: [Response, Credential] };
};
