// Creates copies of Luxon on the step's clock. QuickJS has no Intl, so Luxon gets a private one.
({ loadLibrary, loadVendored, getClock, getZoneName }) => {
  function createLuxon() {
    const luxon = loadVendored("luxon.min.js", "luxon", { Intl: loadLibrary("luxon-intl") });
    const { DateTime, Settings, IANAZone, FixedOffsetZone } = luxon;

    // Luxon's own implementation formats and parses a date for each offset.
    const { resolveZone, getOffsetMinutes } = loadLibrary("time-zones");
    IANAZone.isValidZone = (name) => resolveZone(String(name)) !== null;
    IANAZone.prototype.offset = function (timestamp) {
      return this.valid ? getOffsetMinutes(this.zoneName, timestamp) : NaN;
    };
    // Luxon caches its zones, so every expression shares them.
    const { create } = IANAZone;
    IANAZone.create = (name) => Object.freeze(create(name));

    // These resolve an ambiguous time with the offset at their first call, which Luxon caches.
    for (const name of ["local", "utc"]) {
      const createDateTime = DateTime[name];
      DateTime[name] = (...args) => (DateTime.resetCache(), createDateTime(...args));
    }

    Settings.now = getClock;
    Settings.defaultLocale = "en-US";
    Object.defineProperty(Settings, "defaultZone", {
      get: () => (getZoneName() === "UTC" ? FixedOffsetZone.utcInstance : IANAZone.create(getZoneName())),
    });

    return { ...luxon, sharedObjects: loadLibrary("luxon-fast-paths").installFastPaths(luxon) };
  }

  // In Moment.js `YYYY-MM-DD` is an ISO date. Luxon would format it as "YYYY-03-Mar 10, 2024".
  const MOMENT_TOKEN = /Y{2,}|\bDo\b|(?<=M[-/.]?)DD?(?!D)|(?<!D)DD?(?=[-/.]?M)/;

  // Returns a message if `pattern` has a token of Moment.js.
  function describeMomentToken(pattern) {
    if (typeof pattern !== "string" || !(pattern.includes("Y") || pattern.includes("D"))) return null;
    const token = MOMENT_TOKEN.exec(pattern.replace(/'[^']*('|$)/g, " "))?.[0];
    if (!token) return null;
    return (
      `The date pattern \`${pattern}\` has the Moment.js token \`${token}\`. ` +
      "In Luxon the year is `yyyy` and the day is `dd` or `d`. Put literal text in single quotes"
    );
  }

  // Returns the exports of a library. Call it after every override of a formatting method.
  function buildExports(luxon) {
    const { DateTime, Duration, Interval, IANAZone, FixedOffsetZone, SystemZone } = luxon;
    loadLibrary("invalid-dates").checkLuxonFormats(luxon);
    const objectsToFreeze = [FixedOffsetZone.utcInstance, SystemZone.instance, IANAZone, luxon.sharedObjects];
    return { DateTime, Duration, Interval, objectsToFreeze, now: () => DateTime.now() };
  }

  return { createLuxon, describeMomentToken, buildExports };
};
