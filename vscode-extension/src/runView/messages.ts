// The data that the language server, the extension and the webview exchange.

/** An item's index, followed by the keys inside the item. */
export type Path = (string | number)[];

export interface Port {
  name: string;
  itemCount: number;
}

export interface GraphEdge {
  /** Null for the items of the enclosing loop. */
  source: string | null;
  port: string;
  itemCount: number | null;
}

export interface Iterations {
  selected: number;
  count: number;
  startedCount: number;
  failedRanges: [number, number][];
}

export interface GraphNode {
  step: string;
  name: string;
  type: string;
  status: string;
  /** Changes whenever the step's data may have changed. Null if the run has no such step. */
  version: string | null;
  hasFailure: boolean;
  duration: string | null;
  effects: string;
  error: string | null;
  messages: string[];
  ports: Port[];
  edges: GraphEdge[];
  iterations: Iterations | null;
  children: GraphNode[];
}

export interface Graph {
  run: string;
  workflow: string;
  title: string;
  summary: string;
  status: string;
  stoppedAt: string | null;
  /** The step that was selected last in this run, in the view or elsewhere. */
  selectedStep: string | null;
  nodes: GraphNode[];
}

/** One list of items: a step's input if `port` is null, else that output. */
export interface Source {
  run?: string | null;
  step: string;
  port: string | null;
  isRerun?: boolean;
  /** Selects the step's resolved config or its variables instead of `port`. */
  section?: "config" | "variables";
}

export interface Link extends Source {
  path: Path;
}

export interface Cell {
  text: string;
  kind: "string" | "number" | "boolean" | "null" | "container";
}

export interface Row {
  path: Path;
  error: string | null;
  cells: (Cell | null)[];
  isExpandable?: boolean;
}

export interface Page {
  itemCount: number;
  matchCount: number;
  failedCount: number;
  rowCount: number;
  columns: string[];
  hasMoreColumns: boolean;
  rows: Row[];
}

export interface ValuePreview {
  text: string;
  omittedLength: number;
  image: string | null;
}

export interface Trace {
  conclusion: string;
  entries: { link: Link; value: string | null; isLastChange: boolean; note: string | null }[];
}

export interface Example {
  label: string;
  link: Link;
  before?: string | null;
  after?: string | null;
  message?: string;
}

export interface Result {
  title: string;
  verdict: string;
  isOk: boolean;
  groups: { summary: string; examples: Example[] }[];
  notes: string[];
  run?: string | null;
  step?: string;
  /** The outputs of a single re-run. */
  ports: Port[];
}

export interface Confirmation {
  question: string;
  requests: string[];
  notes: string[];
}

export interface RowQuery extends Source {
  query: string;
  layout: "table" | "tree";
  expandedPaths: Path[];
}

/** The requests of the webview, with their parameters and responses. */
export interface Requests {
  graph: [{ run?: string; selectedSteps: string[] }, Graph | null];
  rows: [RowQuery & { offset: number; limit: number }, Page];
  findRow: [Link & { query: string }, number | null];
  value: [Link & { query: string }, ValuePreview];
  trace: [Link, Trace];
  /** The extension also moves the cursor to the step. */
  selectStep: [{ run: string; step: string }, unknown];
  /** The extension also copies the expression to the clipboard. */
  expression: [Link & { query: string }, string];
}

export type WebviewMessage =
  | { type: "ready" }
  | { type: "request"; id: number; method: keyof Requests; params: object }
  | { type: "answer"; id: number; isConfirmed: boolean };

export type ExtensionMessage =
  | { type: "response"; id: number; result?: unknown; error?: string }
  | { type: "document"; uri: string }
  | { type: "changed" }
  | { type: "select"; step: string }
  | { type: "cursor"; step: string }
  | { type: "result"; result: Result }
  | { type: "confirm"; id: number; confirmation: Confirmation };
