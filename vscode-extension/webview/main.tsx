import { render } from "preact";
import { useState } from "preact/hooks";
import { DataPane } from "./DataPane";
import { ConfirmationDialog } from "./dialogs";
import { GraphPane } from "./GraphPane";
import { addMessageListener, host } from "./host";
import { Splitter } from "./Splitter";
import { Store } from "./store";
import "./style.css";
import { Sentence } from "./text";

const root = document.body.appendChild(document.createElement("main"));
const store = new Store(() => render(<App />, root));

function App() {
  const { graph, error, selectedNode, confirmation } = store;
  const [graphPercent, setGraphPercent] = useState(52);
  return (
    <>
      {error && <p class="placeholder failure" role="alert"><Sentence text={error} /></p>}
      {graph === null && <p class="placeholder">This workflow has no recorded run yet.</p>}
      {graph && (
        <>
          <div class="graph-container" style={{ height: `${graphPercent}%` }}>
            <GraphPane graph={graph} selectedNode={selectedNode} onSelectStep={store.selectStep} onSelectIteration={store.selectIteration} />
          </div>
          <Splitter percent={graphPercent} onChange={setGraphPercent} />
        </>
      )}
      <DataPane
        run={graph?.run}
        node={selectedNode}
        result={store.result}
        resultNumber={store.resultNumber}
        choice={store.tab}
        onChoose={store.selectTab}
        onFollowLink={store.followLink}
      />
      {confirmation && <ConfirmationDialog key={confirmation.id} confirmation={confirmation.confirmation} onAnswer={store.answerConfirmation} />}
    </>
  );
}

/** Gives the keyboard a starting point when the page has the focus but no element has it. */
function restoreFocus(selector: string): void {
  if (!document.hasFocus() || document.activeElement !== document.body) return;
  document.querySelector<HTMLElement>(selector)?.focus({ preventScroll: true });
}

const SELECTED_NODE = '.node-header[aria-current="true"]';
let wasFocusInData = false;
document.addEventListener("focusin", ({ target }) => (wasFocusInData = !!(target as Element).closest(".data-pane")));
const restoreLastFocus = () => restoreFocus(wasFocusInData ? ".item-grid, .result" : SELECTED_NODE);
window.addEventListener("focus", () => setTimeout(restoreLastFocus));
new MutationObserver(restoreLastFocus).observe(root, { childList: true, subtree: true });

addMessageListener((message) => store.handleMessage(message));
host.postMessage({ type: "ready" });
