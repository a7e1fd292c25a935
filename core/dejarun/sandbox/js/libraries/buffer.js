// Node's Buffer: the `buffer` package, with `base64url` and native code for the usual encodings.
({ loadVendored, loadLibrary }) => {
  const { encode, decode } = loadLibrary("text");

  // The package assigns methods over those of Uint8Array, which is frozen. So its prototypes are set last.
  const deferredPrototypes = [];
  const setPrototypeOf = (child, parent) =>
    parent === Uint8Array || parent === Uint8Array.prototype
      ? deferredPrototypes.push([child, parent])
      : Object.setPrototypeOf(child, parent);
  const { Buffer } = loadVendored("buffer.min.js", "buffer", { Object: { __proto__: Object, setPrototypeOf } });
  for (const [child, parent] of deferredPrototypes) Object.setPrototypeOf(child, parent);

  // Like Node, this takes either alphabet, ignores other characters, and ends at a `=`.
  function decodeBase64(text) {
    const normalized = text.split("=", 1)[0].replaceAll("-", "+").replaceAll("_", "/").replace(/[^A-Za-z\d+/]+/g, "");
    return Uint8Array.fromBase64(normalized.length % 4 === 1 ? normalized.slice(0, -1) : normalized);
  }

  const utf8 = [encode, decode];
  const CODECS = new Map([
    ["utf8", utf8],
    ["utf-8", utf8],
    ["base64", [decodeBase64, (bytes) => bytes.toBase64()]],
    ["base64url", [decodeBase64, (bytes) => bytes.toBase64({ alphabet: "base64url", omitPadding: true })]],
    ["hex", [(text) => Uint8Array.fromHex(/^(?:[\da-f]{2})*/i.exec(text)[0]), (bytes) => bytes.toHex()]],
  ]);
  const findCodec = (encoding) => CODECS.get(String(encoding || "utf8").toLowerCase());

  const { from, byteLength, isEncoding } = Buffer;
  const { toString } = Buffer.prototype;
  Buffer.from = (value, encoding, length) =>
    typeof value === "string" && typeof encoding !== "number" && findCodec(encoding)
      ? Object.setPrototypeOf(findCodec(encoding)[0](value), Buffer.prototype)
      : from(value, encoding, length);
  Buffer.byteLength = (value, encoding) =>
    typeof value === "string" && findCodec(encoding) === utf8
      ? encode(value).length
      : byteLength(value, encoding === "base64url" ? "base64" : encoding);
  Buffer.isEncoding = (encoding) => isEncoding(encoding) || Boolean(encoding && findCodec(encoding));
  Buffer.prototype.toString = function (encoding, start = 0, end = this.length) {
    if (!findCodec(encoding)) return toString.call(this, encoding, start, end);
    return findCodec(encoding)[1](this.subarray(Math.max(0, start), Math.max(0, end)));
  };
  return { Buffer };
};
