// Evaluates each line of templates.txt with n8n's own evaluator, and writes expected.json.
// Usage: node tests/javascript/n8n_reference/generate.cjs NODE_MODULES_OF_N8N [DIRECTORY]
process.env.TZ = "UTC";
const { readFileSync, writeFileSync } = require("node:fs");
const { join } = require("node:path");

const [modulesDirectory, directory = __dirname] = process.argv.slice(2);
const { Expression } = require(join(modulesDirectory, "n8n-workflow"));
const readText = (name) => readFileSync(join(directory, name), "utf8");

async function generate() {
  await Expression.initExpressionEngine({ engine: "vm", bridgeTimeout: 5000, bridgeMemoryLimit: 128, poolSize: 1, maxCodeCacheSize: 100 });
  const evaluator = new Expression("America/New_York");
  await evaluator.acquireIsolate();
  const entries = readText("templates.txt").trimEnd().split("\n").map((template) => {
    let result;
    try {
      result = { value: evaluator.resolveSimpleParameterValue(template, { $json: JSON.parse(readText("item.json")) }) ?? null };
    } catch {
      result = { fails: true };
    }
    return `${JSON.stringify(template)}: ${JSON.stringify(result)}`;
  });
  writeFileSync(join(directory, "expected.json"), `{\n${entries.join(",\n")}\n}\n`);
  process.exit(0);
}

generate();
