import * as path from "node:path";
import * as vscode from "vscode";
import { findProgram } from "./program";

const DEBUG_TYPE = "dejarun";

/** The files whose hints follow a debug session, by session id. */
const followedUris = new Map<string, Set<string>>();

export function registerDebugger(): vscode.Disposable {
  return vscode.Disposable.from(
    vscode.debug.registerDebugConfigurationProvider(DEBUG_TYPE, {
      resolveDebugConfiguration,
      resolveDebugConfigurationWithSubstitutedVariables: addLaunchInput,
    }),
    vscode.debug.registerDebugAdapterDescriptorFactory(DEBUG_TYPE, { createDebugAdapterDescriptor }),
    vscode.commands.registerCommand("dejarun.editor.debugWithInput", debugWithInput),
    vscode.debug.onDidReceiveDebugSessionCustomEvent(followLocation),
    vscode.debug.onDidTerminateDebugSession(clearLocation),
  );
}

export async function debugRecordedRun(program: string, run: string): Promise<void> {
  const workspaceFolder = vscode.workspace.getWorkspaceFolder(vscode.Uri.file(program));
  const configuration = { type: DEBUG_TYPE, request: "launch", name: `Run ${run}`, program, run };
  await vscode.debug.startDebugging(workspaceFolder, configuration, { suppressSaveBeforeStart: true });
}

/** F5 without a launch.json arrives as an empty configuration. */
function resolveDebugConfiguration(
  _workspaceFolder: vscode.WorkspaceFolder | undefined,
  configuration: vscode.DebugConfiguration,
): vscode.DebugConfiguration {
  if (configuration.request) return configuration;
  return { ...configuration, type: DEBUG_TYPE, request: "launch", name: "Debug this workflow", program: "${file}" };
}

async function debugWithInput(): Promise<void> {
  const uri = vscode.window.activeTextEditor?.document.uri;
  if (!uri) return;
  const configuration = { type: DEBUG_TYPE, request: "launch", name: "Debug this workflow", program: uri.fsPath, promptForInput: true };
  await vscode.debug.startDebugging(vscode.workspace.getWorkspaceFolder(uri), configuration);
}

/** Prompts for the input of a new run that has none. Returns undefined, which aborts the launch, if dismissed. */
async function addLaunchInput(
  workspaceFolder: vscode.WorkspaceFolder | undefined,
  configuration: vscode.DebugConfiguration,
): Promise<vscode.DebugConfiguration | undefined> {
  const { request, program, cwd, promptForInput } = configuration;
  const hasInput = ["run", "input", "inputJson", "inputRun"].some((key) => key in configuration);
  if (request !== "launch" || !program || hasInput) return configuration;
  const uri = vscode.Uri.file(path.resolve(workspaceFolder?.uri.fsPath ?? "", cwd ?? "", program)).toString();
  const input = await executeServerCommand("chooseInput", { uri, prompt: Boolean(promptForInput) });
  return input === null || input?.error ? undefined : { ...input, ...configuration };
}

async function followLocation({ session, event, body }: vscode.DebugSessionCustomEvent): Promise<void> {
  if (session.type !== DEBUG_TYPE || event !== "dejarun/location") return;
  const uris = followedUris.get(session.id) ?? new Set();
  followedUris.set(session.id, uris);
  await Promise.all(
    body.frames.map((frame: { uri: string }) => {
      const uri = vscode.Uri.parse(frame.uri).toString();
      uris.add(uri);
      return executeServerCommand("followDebugger", { ...frame, uri });
    }),
  );
}

function clearLocation(session: vscode.DebugSession): void {
  followedUris.get(session.id)?.forEach((uri) => void executeServerCommand("followDebugger", { uri }));
  followedUris.delete(session.id);
}

/** Returns undefined if the language server is not running, since the debugger works without it. */
async function executeServerCommand(name: string, argument: object): Promise<Record<string, unknown> | null | undefined> {
  const command = `dejarun.${name}`;
  return (await vscode.commands.getCommands()).includes(command) ? vscode.commands.executeCommand(command, argument) : undefined;
}

async function createDebugAdapterDescriptor(session: vscode.DebugSession): Promise<vscode.DebugAdapterExecutable> {
  const program = await findProgram();
  if (!program) throw new Error("The dejarun program was not found.");
  const cwd = session.workspaceFolder?.uri.fsPath;
  return new vscode.DebugAdapterExecutable(program, ["dap"], { cwd });
}
