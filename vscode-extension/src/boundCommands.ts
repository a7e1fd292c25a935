import * as vscode from "vscode";

const MAX_COMMAND_COUNT = 50_000;

/** By command and arguments, from the least to the most recently used. */
const registrations = new Map<string, { id: string; disposable: vscode.Disposable }>();
let nextId = 0;

/**
 * Returns an equivalent command without arguments. VS Code discards the arguments of a lens or a tree item
 * on a refresh, before it redraws, and a click in that interval fails with "Actual command not found".
 */
export function bindArguments({ command, arguments: args = [], ...labels }: vscode.Command): vscode.Command {
  const key = JSON.stringify([command, args]);
  let registration = registrations.get(key);
  if (!registration) {
    const id = `_dejarun.bound.${nextId++}`;
    registration = { id, disposable: vscode.commands.registerCommand(id, () => vscode.commands.executeCommand(command, ...args)) };
  }
  registrations.delete(key);
  registrations.set(key, registration);
  if (registrations.size > MAX_COMMAND_COUNT) {
    const [oldestKey, oldest] = registrations.entries().next().value!;
    oldest.disposable.dispose();
    registrations.delete(oldestKey);
  }
  return { ...labels, command: registration.id };
}
