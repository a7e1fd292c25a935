// Hashes, HMAC and random values, under the names of both Node's `crypto` and the web's.
({ callNativeFunction, loadLibrary, throwUnsupported, checkOptions, runtime }) => {
  const { toBytes, encode } = loadLibrary("text");
  const toBuffer = (base64) => loadLibrary("buffer").Buffer.from(base64, "base64");
  const ALGORITHMS = ["md5", "sha1", "sha224", "sha256", "sha384", "sha512", "sha3-256", "sha3-384", "sha3-512"];
  const MAX_RANDOM_BYTES = 2 ** 20;

  function resolveAlgorithm(name) {
    const normalized = String(name).toLowerCase().replace(/^sha-/, "sha");
    if (!ALGORITHMS.includes(normalized)) throwUnsupported(`The hash \`${name}\``, `Use one of ${ALGORITHMS.join(", ")}`);
    return normalized.replace("-", "_");
  }

  function encodeBase64(data, encoding) {
    if (typeof data !== "string") return toBytes(data).toBase64();
    return (encoding ? loadLibrary("buffer").Buffer.from(data, encoding) : encode(data)).toBase64();
  }

  class Hash {
    #algorithm;
    #key;
    #parts = [];
    constructor(algorithm, key) {
      this.#algorithm = resolveAlgorithm(algorithm);
      this.#key = key;
    }
    update(data, encoding) {
      this.#getParts().push(encodeBase64(data, encoding));
      return this;
    }
    digest(encoding) {
      const digest = callNativeFunction("digest", this.#algorithm, this.#getParts(), this.#key);
      this.#parts = null;
      if (encoding === "hex") return Uint8Array.fromBase64(digest).toHex();
      return encoding && encoding !== "buffer" ? toBuffer(digest).toString(encoding) : toBuffer(digest);
    }
    #getParts() {
      if (this.#parts === null) throw new Error("Digest already called");
      return this.#parts;
    }
  }

  function drawRandomBase64(count) {
    if (!Number.isInteger(count) || count < 0 || count > MAX_RANDOM_BYTES) {
      throw new RangeError(`The number of random bytes must be from 0 to ${MAX_RANDOM_BYTES}`);
    }
    return runtime.drawRandomBytes(count);
  }

  const crypto = {
    createHash(algorithm, options) {
      checkOptions("createHash", options, []);
      return new Hash(algorithm, null);
    },
    createHmac(algorithm, key, options) {
      checkOptions("createHmac", options, []);
      return new Hash(algorithm, encodeBase64(key));
    },
    hash: (algorithm, data, encoding = "hex") => new Hash(algorithm, null).update(data).digest(encoding),
    randomUUID() {
      const bytes = Uint8Array.fromBase64(drawRandomBase64(16));
      bytes[6] = (bytes[6] & 0x0f) | 0x40;
      bytes[8] = (bytes[8] & 0x3f) | 0x80;
      return bytes.toHex().replace(/^(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
    },
    randomBytes(count, callback) {
      if (callback) throwUnsupported("A callback of `randomBytes`", "Use its return value");
      return toBuffer(drawRandomBase64(count));
    },
    randomInt(min, max) {
      if (max === undefined) [min, max] = [0, min];
      if (!Number.isSafeInteger(min) || !Number.isSafeInteger(max) || max <= min) {
        throw new RangeError("`randomInt` takes integers, with `max` above `min`");
      }
      if (runtime.hasFormat1Seed()) return min + Math.floor(Math.random() * (max - min));
      // With 192 bits and a range of at most 54, the modulo bias is below 2^-138.
      const randomInteger = BigInt(`0x${Uint8Array.fromBase64(drawRandomBase64(24)).toHex()}`);
      return Number(BigInt(min) + (randomInteger % (BigInt(max) - BigInt(min))));
    },
    getRandomValues(array) {
      toBytes(array).setFromBase64(drawRandomBase64(array.byteLength));
      return array;
    },
    timingSafeEqual(left, right) {
      const [a, b] = [toBytes(left), toBytes(right)];
      if (a.length !== b.length) throw new RangeError("Input buffers must have the same byte length");
      return a.reduce((difference, byte, index) => difference | (byte ^ b[index]), 0) === 0;
    },
    subtle: {
      async digest(algorithm, data) {
        const name = resolveAlgorithm(algorithm.name ?? algorithm);
        return Uint8Array.fromBase64(callNativeFunction("digest", name, [toBytes(data).toBase64()], null)).buffer;
      },
    },
  };

  const UNSUPPORTED_ADVICE = "Only `createHash`, `createHmac` and random values are available; use a Python node type for other operations";
  const rejectUnknownMethods = (owner, members) =>
    new Proxy(members, {
      get(target, name) {
        if (name in target || typeof name === "symbol" || name === "then" || name === "toJSON") return target[name];
        return () => throwUnsupported(`\`${owner}.${name}\``, UNSUPPORTED_ADVICE);
      },
    });
  crypto.subtle = rejectUnknownMethods("crypto.subtle", crypto.subtle);
  return { crypto: rejectUnknownMethods("crypto", crypto), objectsToFreeze: [Hash] };
};
