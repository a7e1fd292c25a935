import * as os from "node:os";
import * as path from "node:path";
import * as vscode from "vscode";
import which from "which";

const VENV_BIN_DIRECTORY = process.platform === "win32" ? "Scripts" : "bin";

/** Returns the path of the `dejarun` executable. If there is none, shows an error and returns undefined. */
export async function findProgram(): Promise<string | undefined> {
  const directories = (vscode.workspace.workspaceFolders ?? []).map((folder) => folder.uri.fsPath);
  const setting = vscode.workspace.getConfiguration("dejarun").get("path", "");
  const candidates = setting
    ? [resolveSettingPath(setting, directories[0] ?? os.homedir())]
    : [...directories.flatMap((root) => [".venv", "venv"].map((venv) => path.join(root, venv, VENV_BIN_DIRECTORY, "dejarun"))), "dejarun"];
  for (const candidate of candidates) {
    const resolvedPath = await which(candidate, { nothrow: true });
    if (resolvedPath) return resolvedPath;
  }
  void showNotFoundError(setting);
  return undefined;
}

function resolveSettingPath(setting: string, baseDirectory: string): string {
  const isBareName = path.basename(setting) === setting;
  return isBareName ? setting : path.resolve(baseDirectory, setting.replace(/^~(?=[/\\])/, os.homedir()));
}

async function showNotFoundError(setting: string): Promise<void> {
  const message = setting
    ? `The setting dejarun.path names ${setting}, which is not an executable file.`
    : "dejarun was not found in this folder's .venv or on PATH. " +
      "Install it with `pip install .` in a clone of its repository, or set dejarun.path.";
  const choice = await vscode.window.showErrorMessage(message, "Open Settings", "Look Again");
  if (choice === "Open Settings") await vscode.commands.executeCommand("workbench.action.openSettings", "dejarun.path");
  if (choice === "Look Again") await vscode.commands.executeCommand("dejarun.restart");
}
