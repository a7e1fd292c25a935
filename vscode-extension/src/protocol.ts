// Custom messages that extend LSP. docs/editors.md describes each message.
import { Command, NotificationType, NotificationType0, RequestType } from "vscode-languageclient/node";

export interface Choice {
  label: string;
  description: string;
}

export interface Pane {
  name: string;
  text: string;
}

export interface TreeNode {
  id: string;
  label: string;
  description: string;
  status: string;
  expandable: boolean;
  command?: Command;
  tooltip?: string;
  /** Selects the entries of the context menu. */
  context?: string;
}

export interface TreeQuery {
  workflow?: string;
  status?: string;
  pageCount: number;
}

export const pick = new RequestType<{ title: string; choices: Choice[] }, number | null, void>("dejarun/pick");
export const confirm = new RequestType<{ message: string; detail: string; accept: string }, boolean, void>(
  "dejarun/confirm",
);
export const input = new RequestType<{ prompt: string }, string | null, void>("dejarun/input");
export const save = new RequestType<{ uri: string }, boolean, void>("dejarun/save");
export const show = new NotificationType<{ title: string; panes: Pane[] }>("dejarun/show");
export const debug = new NotificationType<{ program: string; run: string }>("dejarun/debug");
export const historyChanged = new NotificationType0("dejarun/historyChanged");
export const tree = new RequestType<TreeQuery & { parent: string | null }, TreeNode[], void>("dejarun/tree");
export const workflowNames = new RequestType<object, string[], void>("dejarun/workflowNames");
export const unsaved = new RequestType<object, string[], void>("dejarun/unsaved");
export const state = new NotificationType<{ selections: unknown }>("dejarun/state");

export const clientCapabilities = {
  // A quick pick filters as you type, so it stays usable with this many choices.
  pick: 20_000,
  confirm: true,
  input: true,
  save: true,
  show: true,
  debug: true,
  tree: true,
  unsaved: true,
  state: true,
  suggestCommand: "editor.action.triggerSuggest",
  runView: true,
};
