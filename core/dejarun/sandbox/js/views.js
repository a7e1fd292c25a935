// Values that many expressions read (variables, other nodes' items) are cached once and exposed as
// copy-on-write proxies, so a mutation by one expression is invisible to the others.

let cachedValues = [];
let views = new Map();
let viewsEdited = false;

function getView(source) {
  if (typeof source !== "object" || source === null) return source;
  let proxy = views.get(source);
  if (proxy === undefined) {
    proxy = new Proxy(isArray(source) ? [] : {}, new ViewHandler(source));
    views.set(source, proxy);
  }
  return proxy;
}

function dropEditedViews() {
  views = new Map();
  viewsEdited = false;
}

const createDataDescriptor = (value) => ({ value, writable: true, enumerable: true, configurable: true });

class ViewHandler {
  constructor(source) {
    this.source = source;
  }

  copyInto(target) {
    const { source } = this;
    if (source === null) return;
    this.source = null;
    for (const key of keys(source)) defineProperty(target, key, createDataDescriptor(getView(source[key])));
  }

  get(target, key, receiver) {
    const { source } = this;
    return source !== null && hasOwn(source, key)
      ? getView(source[key])
      : Reflect.get(target, key, receiver);
  }

  has(target, key) {
    return key in (this.source ?? target);
  }
}

for (const [traps, isMutation] of [
  [["ownKeys", "getOwnPropertyDescriptor"], false],
  [["set", "defineProperty", "deleteProperty", "setPrototypeOf", "preventExtensions"], true],
]) {
  for (const trap of traps) {
    ViewHandler.prototype[trap] = function (target, ...rest) {
      this.copyInto(target);
      viewsEdited ||= isMutation;
      return Reflect[trap](target, ...rest);
    };
  }
}
