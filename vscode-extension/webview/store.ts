// The page's state, and the actions that change it.
import type { Confirmation, ExtensionMessage, Graph, GraphNode, Link, Result } from "../src/runView/messages";
import type { TabChoice } from "./DataPane";
import { host, sendRequest } from "./host";
import { findDefaultNode, findNode, moveToIteration } from "./selection";

const MAX_REMEMBERED_STEP_COUNT = 50;

export class Store {
  /** Undefined until loaded, and null if the workflow has no run. */
  graph: Graph | null | undefined;
  error: string | undefined;
  result: Result | undefined;
  resultNumber = 0;
  tab: TabChoice = { kind: "output" };
  confirmation: { id: number; confirmation: Confirmation } | undefined;
  /** The most recent last. Earlier ones keep the selected iterations of other loops. */
  private selectedSteps: string[] = [];
  /** The node under the cursor, if the cursor moved after the last selection. */
  private cursorStep: string | undefined;
  /** The workflow of the first graph that was requested after `result` arrived. */
  private resultWorkflow: string | undefined;
  private isLoading = false;
  private isStale = false;

  constructor(private readonly render: () => void) {}

  get selectedNode(): GraphNode | undefined {
    const step = this.cursorStep ?? this.selectedSteps.at(-1);
    return this.graph ? (step && findNode(this.graph, step)) || findDefaultNode(this.graph) : undefined;
  }

  handleMessage(message: ExtensionMessage): void {
    if (message.type === "response") return;
    if (message.type === "document") host.setState({ uri: message.uri });
    if (message.type === "select") this.rememberStep(message.step);
    if (message.type === "cursor") this.followCursor(message.step);
    if (message.type === "confirm") this.confirmation = message;
    if (message.type === "result") {
      if (message.result.step) this.rememberStep(message.result.step);
      [this.result, this.tab] = [message.result, { kind: "result" }];
      this.resultWorkflow = undefined;
      this.resultNumber++;
    }
    if (message.type !== "cursor") void this.loadGraph();
    this.render();
  }

  selectStep = (step: string, run = this.graph?.run): void => {
    this.rememberStep(step);
    this.render();
    if (!run) return;
    sendRequest("selectStep", { run, step }).then(
      () => (this.selectedNode?.step === step && run === this.graph?.run ? undefined : this.loadGraph()),
      (error: Error) => this.showError(error),
    );
  };

  selectIteration = (loop: GraphNode, iteration: number): void => {
    this.selectStep(moveToIteration(loop, iteration, this.selectedNode?.step ?? ""));
  };

  selectTab = (tab: TabChoice): void => {
    this.tab = tab;
    this.render();
  };

  followLink = ({ run, step, port, path, isRerun, section }: Link): void => {
    this.selectStep(step, run ?? undefined);
    this.selectTab({ kind: section ?? (isRerun ? "rerun" : port === null ? "input" : "output"), port, path });
  };

  answerConfirmation = (isConfirmed: boolean): void => {
    if (this.confirmation) host.postMessage({ type: "answer", id: this.confirmation.id, isConfirmed });
    this.confirmation = undefined;
    this.render();
  };

  private rememberStep(step: string): void {
    this.selectedSteps = [...this.selectedSteps, step].slice(-MAX_REMEMBERED_STEP_COUNT);
    this.cursorStep = undefined;
    this.showRecordedData();
  }

  private followCursor(step: string): void {
    const previousNode = this.selectedNode;
    this.cursorStep = step;
    if (this.selectedNode !== previousNode) this.showRecordedData();
  }

  private showRecordedData(): void {
    this.tab = { kind: this.tab.kind === "result" || this.tab.kind === "rerun" ? "output" : this.tab.kind };
  }

  private showError(error: Error): void {
    this.error = error.message;
    this.render();
  }

  /** Sends one request at a time: a live run can change faster than the graph loads. */
  private async loadGraph(): Promise<void> {
    this.isStale = true;
    if (this.isLoading) return;
    this.isLoading = true;
    while (this.isStale) {
      this.isStale = false;
      try {
        const previousRun = this.graph?.run;
        const graph = await sendRequest("graph", { run: previousRun, selectedSteps: this.selectedSteps });
        // The selections belong to the previous run, so adopt the server's.
        if (graph?.run !== previousRun && (previousRun || !this.selectedSteps.length)) {
          this.selectedSteps = graph?.selectedStep ? [graph.selectedStep] : [];
          this.cursorStep = undefined;
        }
        if (!this.isStale) this.resultWorkflow ??= graph?.workflow ?? "";
        if (this.resultWorkflow !== undefined && this.resultWorkflow !== (graph?.workflow ?? "")) this.result = undefined;
        [this.graph, this.error] = [graph, undefined];
        this.render();
      } catch (error) {
        this.showError(error as Error);
      }
    }
    this.isLoading = false;
  }
}
