// Bridges the tests to VS Code's debug client: requests on stdin, responses and events on stdout, as JSON Lines.
const { createInterface } = require("node:readline");
const { DebugClient } = require("@vscode/debugadapter-testsupport");

const client = new DebugClient(process.argv[2], "dap", "dejarun");
const writeMessage = (message) => console.log(JSON.stringify(message));
for (const name of ["stopped", "output", "exited", "capabilities"]) {
  client.on(name, ({ body }) => writeMessage({ event: name, body }));
}

client.start().then(async () => {
  writeMessage({ body: client._adapterProcess.pid });
  for await (const line of createInterface({ input: process.stdin })) {
    await client.customRequest(...JSON.parse(line)).then(
      ({ body }) => writeMessage({ body }),
      ({ message }) => writeMessage({ refusal: message }),
    );
  }
  process.exit(); // simulates closing the editor: no `disconnect` request is sent
});
