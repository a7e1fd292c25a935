// TextEncoder and TextDecoder.
({ callNativeFunction, throwUnsupported, checkOptions }) => {
  const CODECS = new Map([
    ["utf-8", "utf-8"],
    ["utf8", "utf-8"],
    ["utf-16le", "utf-16le"],
    ["utf-16", "utf-16le"],
  ]);

  function toBytes(data) {
    if (data instanceof ArrayBuffer) return new Uint8Array(data);
    if (ArrayBuffer.isView(data)) return new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
    throw new TypeError(`Expected text or bytes, and got ${data === null ? null : typeof data}`);
  }

  // Every call here is native, which is much faster in QuickJS than a loop over the characters.
  const encode = (text) => Uint8Array.fromBase64(btoa(unescape(encodeURIComponent(text.toWellFormed()))));
  const decode = (bytes) => callNativeFunction("decode", bytes.toBase64(), "utf-8", "replace");

  class TextEncoder {
    encoding = "utf-8";
    encode(text = "") {
      return encode(`${text}`);
    }
    encodeInto() {
      throwUnsupported("`encodeInto`", "Use `encode`");
    }
  }

  class TextDecoder {
    constructor(label = "utf-8", { fatal = false, ignoreBOM = false } = {}) {
      const encoding = CODECS.get(String(label).trim().toLowerCase());
      if (!encoding) throwUnsupported(`The encoding \`${label}\``, "Use utf-8 or utf-16le, or a Buffer's `latin1`");
      Object.assign(this, { encoding, fatal: Boolean(fatal), ignoreBOM: Boolean(ignoreBOM) });
    }
    decode(data = new Uint8Array(), options) {
      checkOptions("TextDecoder.decode", options?.stream ? options : {}, []);
      const text = callNativeFunction("decode", toBytes(data).toBase64(), this.encoding, this.fatal ? "strict" : "replace");
      if (text === null) throw new TypeError(`The encoded data was not valid for encoding ${this.encoding}`);
      return this.ignoreBOM ? text : text.replace(/^\ufeff/, "");
    }
  }

  return { TextEncoder, TextDecoder, toBytes, encode, decode };
};
