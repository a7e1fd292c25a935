import type { GraphNode, Link, Path, Result } from "../src/runView/messages";
import { ItemsPane } from "./ItemsPane";
import { ResultPane } from "./ResultPane";
import { formatNumber, Sentence } from "./text";

/** The selected tab. If the step has no such `port`, its first output is displayed, else its input. */
export type TabChoice = { kind: "result" } | { kind: "input" | "output" | "config" | "variables" | "rerun"; port?: string | null; path?: Path };

interface Props {
  run: string | undefined;
  node: GraphNode | undefined;
  result: Result | undefined;
  /** Identifies `result` among the results of this page. */
  resultNumber: number;
  choice: TabChoice;
  onChoose(choice: TabChoice): void;
  onFollowLink(link: Link): void;
}

interface Tab {
  label: string;
  kind: TabChoice["kind"];
  port?: string;
}

function listTabs(node: GraphNode | undefined, result: Result | undefined): Tab[] {
  const listPortTabs = (kind: "output" | "rerun", prefix: string, ports: GraphNode["ports"]) =>
    ports.map(({ name, itemCount }) => ({ kind, port: name, label: `${prefix}${name === "main" ? "" : ` ${name}`} (${formatNumber(itemCount)})` }));
  return [
    ...(node ? [{ kind: "input" as const, label: "Input" }, ...listPortTabs("output", "Output", node.ports)] : []),
    ...(node?.version ? [{ kind: "config" as const, label: "Config" }, { kind: "variables" as const, label: "Variables" }] : []),
    ...(result ? [{ kind: "result" as const, label: "Result" }] : []),
    ...(result && (!node || node.step === result.step) ? listPortTabs("rerun", "Re-run output", result.ports) : []),
  ];
}

export function DataPane({ run, node, result, resultNumber, choice, onChoose, onFollowLink }: Props) {
  const tabs = listTabs(node, result);
  const { port, path } = choice.kind === "result" ? { port: undefined, path: undefined } : choice;
  const candidates = tabs.filter(({ kind }) => kind === choice.kind);
  const defaultPort = node?.ports.find(({ itemCount }) => itemCount > 0)?.name;
  const tab = candidates.find((each) => each.port === port) ?? candidates.find((each) => each.port === defaultPort) ?? candidates[0] ?? tabs[0];
  if (!tab) return null;

  function handleKey(event: KeyboardEvent): void {
    const offset = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!offset) return;
    const index = (tabs.indexOf(tab!) + offset + tabs.length) % tabs.length;
    onChoose(tabs[index]!);
    ((event.currentTarget as Element).children[index] as HTMLElement).focus();
  }

  const isRerun = tab.kind === "rerun";
  const isRecorded = !isRerun && tab.kind !== "result";
  const section = tab.kind === "config" || tab.kind === "variables" ? tab.kind : undefined;
  const step = isRecorded ? node!.step : result!.step;
  const link = { run, step: step!, port: tab.port ?? null, isRerun, section, path: path ?? [] };
  return (
    <section class="data-pane" aria-label="Data">
      <header class="toolbar">
        <h2 class="step-address" title={node?.step}>{node?.step}</h2>
        <div role="tablist" aria-label="Data" onKeyDown={handleKey}>
          {tabs.map((each) => (
            <button role="tab" aria-selected={each === tab} tabIndex={each === tab ? 0 : -1} onClick={() => onChoose(each)}>{each.label}</button>
          ))}
        </div>
      </header>
      {isRecorded && (node!.error || node!.messages.length > 0) && (
        <div class="messages" tabIndex={0}>
          {node!.error && <p class="failure"><Sentence text={node!.error} /></p>}
          {node!.messages.map((message) => <p class="muted"><Sentence text={message} /></p>)}
        </div>
      )}
      {tab.kind === "result" ? (
        <ResultPane result={result!} onFollowLink={onFollowLink} />
      ) : isRerun || node!.version ? (
        <ItemsPane link={link} version={isRerun ? String(resultNumber) : node!.version!} onFollowLink={onFollowLink} />
      ) : (
        <p class="placeholder">The run has not reached this step.</p>
      )}
    </section>
  );
}
