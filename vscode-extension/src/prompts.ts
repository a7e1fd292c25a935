import * as vscode from "vscode";
import { LanguageClient } from "vscode-languageclient/node";
import * as protocol from "./protocol";

/** Handles the server's pick, confirm, input and save requests with native VS Code dialogs. */
export function registerPromptHandlers(client: LanguageClient): void {
  client.onRequest(protocol.pick, async ({ title, choices }, token) => {
    const items = choices.map((choice, index) => ({ ...choice, index }));
    const selectedItem = await vscode.window.showQuickPick(items, { title, matchOnDescription: true }, token);
    return selectedItem?.index ?? null;
  });

  client.onRequest(protocol.confirm, async ({ message, detail, accept }) => {
    // Enter presses the first button, and the dialog's own Cancel cannot be the first.
    return (await vscode.window.showWarningMessage(message, { modal: true, detail }, "No", accept)) === accept;
  });

  client.onRequest(protocol.input, async ({ prompt }, token) => {
    return (await vscode.window.showInputBox({ prompt, ignoreFocusOut: true }, token)) ?? null;
  });

  client.onRequest(protocol.unsaved, () =>
    vscode.workspace.textDocuments
      .filter(({ isDirty, uri }) => isDirty && uri.scheme === "file")
      .map(({ uri }) => client.code2ProtocolConverter.asUri(uri)),
  );

  client.onRequest(protocol.save, async ({ uri }) => {
    return (await vscode.workspace.save(client.protocol2CodeConverter.asUri(uri))) !== undefined;
  });
}
