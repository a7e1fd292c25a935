// Evaluates each line of expressions.txt in Node, and writes expected.json.
// Usage: node tests/javascript/node_reference/generate.cjs
process.env.TZ = "UTC";
const crypto = require("node:crypto");
const { readFileSync, writeFileSync } = require("node:fs");
const { join } = require("node:path");

const readText = (path) => readFileSync(join(__dirname, path), "utf8");
const luxonSource = readText("../../../core/dejarun/sandbox/js/vendor/luxon.min.js");
const { DateTime, Duration, Interval, Settings } = new Function(`${luxonSource}\nreturn luxon`)();
Settings.defaultZone = "utc";
Settings.defaultLocale = "en-US";

const entries = readText("expressions.txt").trimEnd().split("\n").map((expression) => {
  const evaluate = new Function("$json", "DateTime", "Duration", "Interval", "crypto", `"use strict"; return (${expression}\n)`);
  const value = evaluate(JSON.parse(readText("item.json")), DateTime, Duration, Interval, crypto);
  return `${JSON.stringify(expression)}: ${JSON.stringify(value)}`;
});
writeFileSync(join(__dirname, "expected.json"), `{\n${entries.join(",\n")}\n}\n`);
