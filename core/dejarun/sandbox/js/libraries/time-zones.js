// UTC offsets of named time zones. They come from Python in blocks of 64 days, and are cached.
({ callNativeFunction }) => {
  const BLOCK_SECONDS = 64 * 86_400;
  const MAX_TIMESTAMP = 8.64e15;
  const MAX_CACHE_ENTRIES = 10_000;
  const zones = new Map();
  let cacheEntryCount = 0;
  // The interval of constant offset that the last look-up found.
  let lastName, lastStart, lastEnd, lastOffset;

  function countCacheEntry() {
    if (++cacheEntryCount <= MAX_CACHE_ENTRIES) return;
    zones.clear();
    cacheEntryCount = 0;
  }

  function loadZone(name) {
    countCacheEntry();
    const zone = { key: callNativeFunction("resolveZone", name), blocks: new Map() };
    zones.set(name, zone);
    return zone;
  }

  // The tz database key for `name`, or null if there is no such zone.
  const resolveZone = (name) => (zones.get(name) ?? loadZone(name)).key;

  function getOffsetMinutes(name, timestamp) {
    if (timestamp >= lastStart && timestamp < lastEnd && name === lastName) return lastOffset;
    if (!(Math.abs(timestamp) <= MAX_TIMESTAMP)) return NaN;
    const { key, blocks } = zones.get(name) ?? loadZone(name);
    const seconds = Math.floor(timestamp / 1000);
    const blockIndex = Math.floor(seconds / BLOCK_SECONDS);
    let offsets = blocks.get(blockIndex);
    if (!offsets) {
      countCacheEntry();
      offsets = callNativeFunction("listZoneOffsets", key, blockIndex * BLOCK_SECONDS, (blockIndex + 1) * BLOCK_SECONDS);
      blocks.set(blockIndex, offsets);
    }
    let index = offsets.length - 1;
    while (offsets[index][0] > seconds) index--;
    lastName = name;
    lastStart = Math.max(offsets[index][0] * 1000, -MAX_TIMESTAMP);
    lastEnd = Math.min((offsets[index + 1]?.[0] ?? (blockIndex + 1) * BLOCK_SECONDS) * 1000, MAX_TIMESTAMP);
    return (lastOffset = offsets[index][1] / 60);
  }

  // The `[start, end)` around `timestamp`, within its block, in which the zone has one offset.
  function getOffsetInterval(name, timestamp) {
    return Number.isNaN(getOffsetMinutes(name, timestamp)) ? null : [lastStart, lastEnd];
  }

  return { resolveZone, getOffsetMinutes, getOffsetInterval };
};
