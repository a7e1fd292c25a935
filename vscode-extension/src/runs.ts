import * as vscode from "vscode";
import { LanguageClient } from "vscode-languageclient/node";
import { bindArguments } from "./boundCommands";
import * as protocol from "./protocol";

const ICONS: Record<string, vscode.ThemeIcon> = {
  completed: new vscode.ThemeIcon("pass", new vscode.ThemeColor("testing.iconPassed")),
  failed: new vscode.ThemeIcon("error", new vscode.ThemeColor("testing.iconFailed")),
  running: new vscode.ThemeIcon("loading~spin"),
  paused: new vscode.ThemeIcon("debug-pause"),
  canceled: new vscode.ThemeIcon("circle-slash"),
  skipped: new vscode.ThemeIcon("debug-step-over"),
  more: new vscode.ThemeIcon("ellipsis"),
};
const STATUSES = ["failed", "paused", "running", "canceled", "completed"];
/** The server command of each context menu command. */
const MENU_COMMANDS = { open: "openRun", resume: "resume", decide: "resume", debug: "debugRun", cancel: "cancelRun" };

/** The Explorer tree of runs and steps. Its nodes come from the `dejarun/tree` request. */
export class RunTree implements vscode.TreeDataProvider<protocol.TreeNode> {
  private readonly changeEmitter = new vscode.EventEmitter<void>();
  readonly onDidChangeTreeData = this.changeEmitter.event;
  private client: LanguageClient | undefined;
  private view!: vscode.TreeView<protocol.TreeNode>;
  private query: protocol.TreeQuery = { pageCount: 1 };

  register(): vscode.Disposable {
    const register = (name: string, handler: (node: protocol.TreeNode) => unknown) =>
      vscode.commands.registerCommand(`dejarun.runs.${name}`, handler);
    this.view = vscode.window.createTreeView("dejarun.runs", { treeDataProvider: this });
    return vscode.Disposable.from(
      this.view,
      register("showMore", () => this.setQuery({ pageCount: this.query.pageCount + 1 })),
      register("filterByStatus", () => this.selectFilter("status", STATUSES)),
      register("filterByWorkflow", () => this.selectFilter("workflow", this.client?.sendRequest(protocol.workflowNames, {}) ?? [])),
      register("copyId", (node) => vscode.env.clipboard.writeText(node.command?.arguments?.[0].run)),
      ...Object.entries(MENU_COMMANDS).map(([name, command]) =>
        register(name, (node) => vscode.commands.executeCommand(`dejarun.${command}`, node.command?.arguments?.[0])),
      ),
    );
  }

  attachClient(client: LanguageClient): void {
    this.client = client;
    client.onNotification(protocol.historyChanged, () => this.changeEmitter.fire());
    this.changeEmitter.fire();
  }

  async getChildren(parent?: protocol.TreeNode): Promise<protocol.TreeNode[]> {
    if (!this.client?.isRunning()) return [];
    const nodes = await this.client.sendRequest(protocol.tree, { ...this.query, parent: parent?.id ?? null });
    if (!parent) this.view.message = !nodes.length && this.view.description ? "No run matches the filter." : undefined;
    return nodes;
  }

  getTreeItem({ status, expandable, context, ...item }: protocol.TreeNode): vscode.TreeItem {
    const { Collapsed, None } = vscode.TreeItemCollapsibleState;
    const command = item.command && bindArguments(item.command);
    return { ...item, command, contextValue: context, iconPath: ICONS[status], collapsibleState: expandable ? Collapsed : None };
  }

  private async selectFilter(key: "workflow" | "status", values: string[] | Promise<string[]>): Promise<void> {
    const items = [{ label: `Any ${key}`, value: undefined }, ...(await values).map((value) => ({ label: value, value }))];
    const selectedItem = await vscode.window.showQuickPick<{ label: string; value?: string }>(items, { title: `Show the runs of which ${key}?` });
    if (selectedItem) this.setQuery({ [key]: selectedItem.value, pageCount: 1 });
  }

  private setQuery(changes: Partial<protocol.TreeQuery>): void {
    this.query = { ...this.query, ...changes };
    this.view.description = [this.query.workflow, this.query.status].filter(Boolean).join(", ");
    this.changeEmitter.fire();
  }
}
