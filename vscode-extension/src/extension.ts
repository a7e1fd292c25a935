import * as vscode from "vscode";
import { LanguageClient, Middleware, StaticFeature } from "vscode-languageclient/node";
import { bindArguments } from "./boundCommands";
import { debugRecordedRun, registerDebugger } from "./debugging";
import { Panes } from "./panes";
import { findProgram } from "./program";
import { registerPromptHandlers } from "./prompts";
import * as protocol from "./protocol";
import { RunTree } from "./runs";
import { RunView } from "./runView/panel";

const CURSOR_COMMANDS = [
  "rerun",
  "replay",
  "pinRun",
  "runPins",
  "showStep",
  "chooseIteration",
  "trace",
  "run",
  "resume",
  "chooseRun",
  "chooseEnvironment",
  "showMenu",
  "chooseItem",
  "runUpTo",
  "runWithInput",
  "rerunAll",
  "rerunRuns",
  "pin",
  "debugRun",
  "cancel",
];
const SERVER_STATE_KEY = "serverState";

const capabilitiesFeature: StaticFeature = {
  fillClientCapabilities: (capabilities) => void (capabilities.experimental = { dejarun: protocol.clientCapabilities }),
  initialize: () => {},
  getState: () => ({ kind: "static" }),
  clear: () => {},
};

const panes = new Panes();
const runTree = new RunTree();
const runView = new RunView();
let client: LanguageClient | undefined;
let workspaceState: vscode.Memento;
let startQueue = Promise.resolve();

const middleware: Middleware = {
  provideCodeLenses: async (document, token, next) =>
    (await next(document, token))?.map(({ range, command }) => new vscode.CodeLens(range, command && bindArguments(command))),
  window: {
    showDocument: async (params, token, next) => {
      const { asUri, asRange } = client!.protocol2CodeConverter;
      await panes.closeUnlessVisible(asUri(params.uri));
      const options = { selection: asRange(params.selection), preserveFocus: !params.takeFocus };
      if (await panes.showFileBesidePane(asUri(params.uri), options)) return { success: true };
      return runView.middleware.window!.showDocument!(params, token, next);
    },
  },
};

export function activate(context: vscode.ExtensionContext): void {
  workspaceState = context.workspaceState;
  context.subscriptions.push(
    panes.register(workspaceState),
    runView.register(context.extensionUri),
    registerDebugger(),
    runTree.register(),
    vscode.commands.registerCommand("dejarun.restart", restartClient),
    ...CURSOR_COMMANDS.map((name) => vscode.commands.registerCommand(`dejarun.editor.${name}`, () => executeAtCursor(name))),
    vscode.workspace.onDidGrantWorkspaceTrust(restartClient),
    vscode.workspace.onDidChangeConfiguration((change) => change.affectsConfiguration("dejarun.path") && restartClient()),
  );
  void restartClient();
}

export async function deactivate(): Promise<void> {
  const previousClient = client;
  client = undefined;
  if (previousClient?.isRunning()) await previousClient.dispose();
}

/** Restarts are serialized, so concurrent calls cannot leave two servers running. */
function restartClient(): Promise<void> {
  return (startQueue = startQueue.then(startClient, startClient));
}

async function startClient(): Promise<void> {
  await deactivate();
  // An untrusted workspace could choose the executable, through its settings or its virtual environment.
  if (!vscode.workspace.isTrusted) return;
  const command = await findProgram();
  if (!command) return;

  const documentSelector = [{ scheme: "file", pattern: "**/*.flow.{yaml,yml}" }];
  const initializationOptions = () => ({ state: workspaceState.get(SERVER_STATE_KEY) });
  client = new LanguageClient("dejarun", "dejarun", { command, args: ["lsp"] }, { documentSelector, middleware, initializationOptions });
  client.registerFeature(capabilitiesFeature);
  registerPromptHandlers(client);
  client.onNotification(protocol.show, ({ title, panes: resultPanes }) => panes.show(title, resultPanes));
  client.onNotification(protocol.state, (state) => void workspaceState.update(SERVER_STATE_KEY, state));
  client.onNotification(protocol.debug, ({ program, run }) => debugRecordedRun(program, run));
  await client.start();
  runView.attachClient(client);
  runTree.attachClient(client);
  await vscode.commands.executeCommand("setContext", "dejarun.started", true);
}

async function executeAtCursor(name: string): Promise<void> {
  const editor = vscode.window.activeTextEditor;
  if (!editor) return;
  if (!client?.isRunning()) {
    if (!vscode.workspace.isTrusted) await vscode.commands.executeCommand("workbench.trust.manage");
    else await restartClient();
    return;
  }
  const { textDocument, position } = client.code2ProtocolConverter.asTextDocumentPositionParams(
    editor.document,
    editor.selection.active,
  );
  await vscode.commands.executeCommand(`dejarun.${name}`, { uri: textDocument.uri, position });
}
