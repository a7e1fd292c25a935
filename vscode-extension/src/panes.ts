import * as vscode from "vscode";
import { Pane } from "./protocol";

const SCHEME = "dejarun";
const HAS_PANE_KEY = "hasPane";

/** Read-only documents that are kept only in memory: results, and recorded input and output. */
export class Panes implements vscode.TextDocumentContentProvider {
  private readonly texts = new Map<string, string>();
  private documentCount = 0;
  private workspaceState!: vscode.Memento;

  register(workspaceState: vscode.Memento): vscode.Disposable {
    this.workspaceState = workspaceState;
    void this.closeRestoredPanes();
    return vscode.Disposable.from(
      vscode.workspace.registerTextDocumentContentProvider(SCHEME, this),
      vscode.workspace.onDidCloseTextDocument(({ uri }) => this.texts.delete(uri.toString())),
    );
  }

  provideTextDocumentContent(uri: vscode.Uri): string {
    return this.texts.get(uri.toString()) ?? "";
  }

  /** Shows one pane as a document, or two as a diff, and closes the previous result. */
  async show(title: string, panes: Pane[]): Promise<void> {
    // With a numbered column, VS Code activates that group despite `preserveFocus`, so Ctrl+S would save the pane.
    const viewColumn = isPaneActive() ? vscode.ViewColumn.Active : vscode.ViewColumn.Beside;
    const options = { viewColumn, preserveFocus: true, preview: true };
    void this.workspaceState.update(HAS_PANE_KEY, true);
    const uris = panes.map((pane) => this.storeDocument(pane));
    if (uris.length === 2) await vscode.commands.executeCommand("vscode.diff", ...uris, title, options);
    else await vscode.commands.executeCommand("vscode.open", uris[0], options, title);
    await vscode.window.tabGroups.close(getResultTabs().filter((tab) => getTabUri(tab)?.query !== uris.at(-1)?.query), true);
  }

  /** Shows a file in another group if a pane is active. Returns whether it did. */
  async showFileBesidePane(uri: vscode.Uri, options: vscode.TextDocumentShowOptions): Promise<boolean> {
    if (!isPaneActive()) return false;
    const { all, activeTabGroup } = vscode.window.tabGroups;
    const viewColumn = all.find((group) => group !== activeTabGroup)?.viewColumn ?? vscode.ViewColumn.Beside;
    await vscode.window.showTextDocument(uri, { ...options, viewColumn });
    return true;
  }

  /** Closes the panes if `uri` is not displayed yet, since they hold the data of another file. */
  async closeUnlessVisible(uri: vscode.Uri): Promise<void> {
    if (vscode.window.visibleTextEditors.some(({ document }) => document.uri.toString() === uri.toString())) return;
    await vscode.window.tabGroups.close(getResultTabs(), true);
  }

  /** VS Code restores the last window's pane without its text, or only its empty group. */
  private async closeRestoredPanes(): Promise<void> {
    const { tabGroups } = vscode.window;
    await tabGroups.close(getResultTabs());
    if (!this.workspaceState.get(HAS_PANE_KEY)) return;
    await this.workspaceState.update(HAS_PANE_KEY, undefined);
    if (tabGroups.all.length > 1) await tabGroups.close(tabGroups.all.filter((group) => !group.tabs.length));
  }

  private storeDocument({ name, text }: Pane): vscode.Uri {
    const uri = vscode.Uri.from({ scheme: SCHEME, path: `/${name}`, query: String(++this.documentCount) });
    this.texts.set(uri.toString(), text);
    return uri;
  }
}

function getTabUri({ input }: vscode.Tab): vscode.Uri | undefined {
  if (input instanceof vscode.TabInputTextDiff) return input.modified;
  return input instanceof vscode.TabInputText ? input.uri : undefined;
}

function isPaneActive(): boolean {
  const tab = vscode.window.tabGroups.activeTabGroup.activeTab;
  return tab !== undefined && getTabUri(tab)?.scheme === SCHEME;
}

function getResultTabs(): vscode.Tab[] {
  return vscode.window.tabGroups.all.flatMap((group) => group.tabs).filter((tab) => getTabUri(tab)?.scheme === SCHEME);
}
