import { useEffect, useState } from "preact/hooks";
import type { Link, Page, Path, RowQuery } from "../src/runView/messages";
import { PreviewDialog, TraceDialog } from "./dialogs";
import { sendRequest } from "./host";
import { CellAction, ItemGrid } from "./ItemGrid";
import { formatCount, formatNumber } from "./text";

const SEARCH_DELAY_MS = 150;

interface Props {
  link: Link;
  /** Changes when the items must be loaded again. */
  version: string;
  onFollowLink(link: Link): void;
}

export function ItemsPane({ link, version, onFollowLink }: Props) {
  const { path: initialPath, ...source } = link;
  const [layout, setLayout] = useState<RowQuery["layout"]>("table");
  const [searchText, setSearchText] = useState("");
  const [query, setQuery] = useState("");
  const [page, setPage] = useState<Page>();
  const [activePath, setActivePath] = useState<Path>();
  const [dialog, setDialog] = useState<{ action: CellAction; link: Link }>();
  const [statusText, setStatusText] = useState("");

  useEffect(() => {
    const timer = setTimeout(() => setQuery(searchText), SEARCH_DELAY_MS);
    return () => clearTimeout(timer);
  }, [searchText]);
  // A search could hide the item that a link points to.
  useEffect(() => void (initialPath.length && setSearchText("")), [JSON.stringify(link)]);
  useEffect(() => setStatusText(""), [page, activePath]);

  const isAvailable = (action: CellAction) =>
    ({ preview: true, copy: source.section !== "config", trace: !source.section && !source.isRerun })[action];

  function runAction(action: CellAction, path: Path): void {
    if (!isAvailable(action)) return;
    if (action !== "copy") return setDialog({ action, link: { ...source, path } });
    sendRequest("expression", { ...source, path, query }).then(
      (expression) => setStatusText(`Copied ${expression}`),
      (error: Error) => setStatusText(error.message),
    );
  }

  const renderActionButton = (action: CellAction, label: string, key: string) => (
    <button
      disabled={!activePath || !isAvailable(action)}
      title={`${label} (${key})`}
      aria-keyshortcuts={key}
      onClick={() => runAction(action, activePath!)}
    >
      {label}
    </button>
  );
  const closeDialog = () => setDialog(undefined);
  return (
    <>
      <div class="toolbar">
        <input type="search" aria-label="Search items" placeholder="Search" value={searchText} onInput={(event) => setSearchText(event.currentTarget.value)} />
        <span class="item-status muted" role="status" title={statusText}>{statusText || (page && describePage(page))}</span>
        <button aria-pressed={layout === "table"} onClick={() => setLayout("table")}>Table</button>
        <button aria-pressed={layout === "tree"} onClick={() => setLayout("tree")}>Tree</button>
      </div>
      <ItemGrid
        key={JSON.stringify([link, version, query, layout])}
        {...{ ...source, query, layout }}
        initialPath={query ? [] : initialPath}
        onPage={setPage}
        onActivePath={setActivePath}
        onAction={runAction}
      />
      <div class="toolbar cell-actions">
        {renderActionButton("preview", "Preview", "Enter")}
        {renderActionButton("copy", "Copy as expression", "C")}
        {renderActionButton("trace", "Where did this come from?", "W")}
      </div>
      {dialog?.action === "preview" && <PreviewDialog link={dialog.link} query={query} onClose={closeDialog} />}
      {dialog?.action === "trace" && (
        <TraceDialog link={dialog.link} onClose={closeDialog} onFollowLink={(target) => (closeDialog(), onFollowLink(target))} />
      )}
    </>
  );
}

function describePage({ itemCount, matchCount, failedCount, hasMoreColumns }: Page): string {
  const parts = [
    (matchCount < itemCount ? `${formatNumber(matchCount)} of ` : "") + formatCount(itemCount, "item"),
    failedCount > 0 && `${formatNumber(failedCount)} failed`,
    hasMoreColumns && "more fields are in the tree",
  ];
  return parts.filter(Boolean).join(" · ");
}
