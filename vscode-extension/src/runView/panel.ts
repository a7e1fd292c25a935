import * as vscode from "vscode";
import { LanguageClient, Middleware } from "vscode-languageclient/node";
import { Confirmation, ExtensionMessage, Requests, Result, WebviewMessage } from "./messages";
import { renderPage } from "./page";

const VIEW_TYPE = "dejarun.runView";
const METHOD_PREFIX = "dejarun/runView/";

/** The single run view panel. It relays messages between the webview and the language server. */
export class RunView {
  private client: LanguageClient | undefined;
  private panel: vscode.WebviewPanel | undefined;
  private assetDirectory!: vscode.Uri;
  /** The workflow file whose selected run is displayed. */
  private uri = "";
  /** Messages that wait for the webview's script to start. Undefined once it has started. */
  private queuedMessages: ExtensionMessage[] | undefined;
  private pendingConfirmation: { id: number; resolve(isConfirmed: boolean): void } | undefined;
  private confirmationCount = 0;

  readonly middleware: Middleware = {
    window: {
      showDocument: async (params, token, next) => {
        if (!this.panel?.active || !this.client) return (await next(params, token)) as { success: boolean };
        const { asUri, asRange } = this.client.protocol2CodeConverter;
        await this.showDocument(asUri(params.uri), asRange(params.selection), !params.takeFocus);
        return { success: true };
      },
    },
  };

  register(extensionUri: vscode.Uri): vscode.Disposable {
    this.assetDirectory = vscode.Uri.joinPath(extensionUri, "dist");
    return vscode.Disposable.from(
      vscode.commands.registerCommand("dejarun.showRunView", () => this.showForActiveEditor()),
      vscode.window.registerWebviewPanelSerializer(VIEW_TYPE, {
        deserializeWebviewPanel: async (panel, state: { uri?: string } | undefined) => {
          if (this.panel || !state?.uri) return void panel.dispose();
          this.uri = state.uri;
          this.attachPanel(panel);
        },
      }),
      vscode.window.onDidChangeActiveTextEditor((editor) => this.followCursor(editor)),
      vscode.window.onDidChangeTextEditorSelection(({ textEditor }) => this.followCursor(textEditor)),
    );
  }

  attachClient(client: LanguageClient): void {
    this.client = client;
    client.onNotification(`${METHOD_PREFIX}changed`, ({ uri, step }: { uri?: string; step?: string }) => {
      if (uri) this.setDocument(uri);
      this.postMessage(step ? { type: "select", step } : { type: "changed" });
    });
    client.onNotification(`${METHOD_PREFIX}show`, ({ uri, step, result }: { uri: string; step?: string; result?: Result }) => {
      this.showPanel(uri, true);
      if (step) this.postMessage({ type: "select", step });
      if (result) this.postMessage({ type: "result", result });
    });
    client.onRequest(`${METHOD_PREFIX}confirm`, ({ uri, ...confirmation }: Confirmation & { uri: string }) =>
      this.requestConfirmation(uri, confirmation),
    );
    this.postMessage({ type: "changed" });
  }

  /** Shows a file in a text editor's group, so that it never covers the run view. */
  private async showDocument(uri: vscode.Uri, selection: vscode.Range | undefined, preserveFocus: boolean): Promise<void> {
    const editors = vscode.window.visibleTextEditors.filter((editor) => editor.viewColumn);
    const editor = editors.find(({ document }) => document.uri.toString() === uri.toString()) ?? editors.find(isWorkflowEditor);
    const { One, Two } = vscode.ViewColumn;
    const viewColumn = editor?.viewColumn ?? (this.panel?.viewColumn === One ? Two : One);
    await vscode.window.showTextDocument(uri, { viewColumn, selection, preserveFocus });
  }

  private showForActiveEditor(): void {
    const editor = [vscode.window.activeTextEditor, ...vscode.window.visibleTextEditors].find(isWorkflowEditor);
    const uri = editor?.document.uri.toString() ?? this.uri;
    if (uri) this.showPanel(uri, false);
    else void vscode.window.showInformationMessage("Open a workflow file (*.flow.yaml) first.");
  }

  private showPanel(uri: string, preserveFocus: boolean): void {
    this.setDocument(uri);
    const viewColumn = vscode.ViewColumn.Beside;
    if (this.panel) {
      const coversEditor = !this.panel.visible && this.panel.viewColumn === vscode.window.activeTextEditor?.viewColumn;
      return this.panel.reveal(coversEditor ? viewColumn : this.panel.viewColumn, preserveFocus);
    }
    const options = { retainContextWhenHidden: true };
    this.attachPanel(vscode.window.createWebviewPanel(VIEW_TYPE, "Run view", { viewColumn, preserveFocus }, options));
  }

  private attachPanel(panel: vscode.WebviewPanel): void {
    this.panel = panel;
    this.queuedMessages = [];
    panel.webview.options = { enableScripts: true, enableForms: false, localResourceRoots: [this.assetDirectory] };
    panel.webview.html = renderPage(panel.webview, this.assetDirectory);
    panel.webview.onDidReceiveMessage((message: WebviewMessage) => this.handleMessage(panel, message));
    panel.onDidDispose(() => {
      this.panel = undefined;
      this.answerConfirmation(false);
    });
  }

  private setDocument(uri: string): void {
    if (uri === this.uri) return;
    this.uri = uri;
    this.postMessage({ type: "document", uri });
  }

  private postMessage(message: ExtensionMessage): void {
    if (!this.panel) return;
    if (this.queuedMessages) this.queuedMessages.push(message);
    else void this.panel.webview.postMessage(message);
  }

  private async handleMessage(panel: vscode.WebviewPanel, message: WebviewMessage): Promise<void> {
    if (message.type === "ready") {
      // A second "ready" means that the page was reloaded, which removed its dialog.
      if (!this.queuedMessages) this.answerConfirmation(false);
      const messages: ExtensionMessage[] = [{ type: "document", uri: this.uri }, ...(this.queuedMessages ?? [])];
      this.queuedMessages = undefined;
      messages.forEach((each) => this.postMessage(each));
    } else if (message.type === "answer") {
      if (message.id === this.pendingConfirmation?.id) this.answerConfirmation(message.isConfirmed === true);
    } else {
      const outcome = await this.handleRequest(message.method, message.params).then(
        (result) => ({ result }),
        (error: Error) => ({ error: error.message }),
      );
      if (panel === this.panel) this.postMessage({ type: "response", id: message.id, ...outcome });
    }
  }

  private async handleRequest(method: keyof Requests, params: object): Promise<unknown> {
    const result = await this.sendRequest(method, params);
    if (method === "expression") await vscode.env.clipboard.writeText(result as string);
    if (method === "selectStep") {
      const { uri, line } = result as { uri: string; line: number };
      const fileUri = vscode.Uri.parse(uri);
      const position = skipIndentation(await vscode.workspace.openTextDocument(fileUri), new vscode.Position(line, 0));
      await this.showDocument(fileUri, new vscode.Range(position, position), true);
      this.setDocument(fileUri.toString());
    }
    return result;
  }

  private async sendRequest(method: string, params: object): Promise<unknown> {
    if (!this.client) throw new Error("The dejarun language server is not running yet.");
    return this.client.sendRequest(METHOD_PREFIX + method, { ...params, uri: this.uri });
  }

  private async followCursor(editor: vscode.TextEditor | undefined): Promise<void> {
    // While the view has the focus, the cursor moves only because it follows the view.
    if (!this.panel || this.panel.active || editor !== vscode.window.activeTextEditor || !isWorkflowEditor(editor)) return;
    this.setDocument(editor.document.uri.toString());
    const { line, character } = skipIndentation(editor.document, editor.selection.active);
    const step = await this.sendRequest("findStep", { position: { line, character } }).catch(() => null);
    if (typeof step === "string") this.postMessage({ type: "cursor", step });
  }

  private requestConfirmation(uri: string, confirmation: Confirmation): Promise<boolean> {
    this.answerConfirmation(false);
    this.showPanel(uri, false);
    const id = ++this.confirmationCount;
    this.postMessage({ type: "confirm", id, confirmation });
    return new Promise((resolve) => (this.pendingConfirmation = { id, resolve }));
  }

  private answerConfirmation(isConfirmed: boolean): void {
    this.pendingConfirmation?.resolve(isConfirmed);
    this.pendingConfirmation = undefined;
  }
}

/** The indentation before a nested node's id belongs to the enclosing loop, so move past it. */
function skipIndentation(document: vscode.TextDocument, position: vscode.Position): vscode.Position {
  const { lineNumber, firstNonWhitespaceCharacterIndex } = document.lineAt(document.validatePosition(position));
  return new vscode.Position(lineNumber, Math.max(position.character, firstNonWhitespaceCharacterIndex));
}

function isWorkflowEditor(editor: vscode.TextEditor | undefined): editor is vscode.TextEditor {
  return editor?.document.uri.scheme === "file" && /\.flow\.ya?ml$/.test(editor.document.uri.path);
}
