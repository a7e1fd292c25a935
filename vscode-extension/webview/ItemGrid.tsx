// A table or tree that renders only its visible rows.
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Cell, Page, Path, Row, RowQuery } from "../src/runView/messages";
import { sendRequest } from "./host";
import { formatNumber } from "./text";
import { PAGE_SIZE, usePages } from "./usePages";

const ROW_HEIGHT = 22;
const OVERSCAN_ROW_COUNT = 5;
const INDENT_WIDTH = 14;

export type CellAction = "preview" | "copy" | "trace";

interface Props extends Omit<RowQuery, "expandedPaths"> {
  /** The value to scroll to and select when the grid appears. */
  initialPath: Path;
  onPage(page: Page): void;
  onActivePath(path: Path | undefined): void;
  onAction(action: CellAction, path: Path): void;
}

const startsWith = (path: Path, prefix: Path) => prefix.every((key, index) => path[index] === key);

export function ItemGrid({ initialPath, onPage, onActivePath, onAction, ...baseQuery }: Props) {
  const isTree = baseQuery.layout === "tree";
  const [expandedPaths, setExpandedPaths] = useState<Path[]>([]);
  // In a table, column 0 is the whole item.
  const [active, setActive] = useState({ row: 0, column: 0 });
  const [scroll, setScroll] = useState({ top: 0, height: 0 });
  const viewport = useRef<HTMLDivElement>(null);
  const needsReveal = useRef(false);

  const firstRow = Math.max(0, Math.floor(scroll.top / ROW_HEIGHT) - OVERSCAN_ROW_COUNT);
  const lastRow = Math.ceil((scroll.top + scroll.height) / ROW_HEIGHT) + OVERSCAN_ROW_COUNT;
  const { pages, columns, latestPage, error } = usePages({ ...baseQuery, expandedPaths }, firstRow, lastRow);
  const rowCount = latestPage?.rowCount ?? 0;
  const getPage = (row: number) => pages.get(Math.floor(row / PAGE_SIZE));
  const getRow = (row: number) => getPage(row)?.rows[row % PAGE_SIZE];
  const getCell = (row: number, column: string) => getRow(row)?.cells[getPage(row)!.columns.indexOf(column)];
  const isExpanded = ({ path }: Row) => expandedPaths.some((each) => each.length === path.length && startsWith(each, path));

  function getPath(row: number, column: number): Path | undefined {
    const [path, key] = [getRow(row)?.path, columns[column - 1]];
    if (!path || isTree || key === undefined) return path;
    return getCell(row, key) ? [...path, key] : undefined;
  }

  function moveTo(row: number, column = active.column): void {
    needsReveal.current = true;
    setActive({ row: Math.max(0, Math.min(rowCount - 1, row)), column: Math.max(0, Math.min(columns.length, column)) });
  }

  function toggleRow(row: Row): void {
    if (isExpanded(row)) setExpandedPaths(expandedPaths.filter((path) => !startsWith(path, row.path)));
    else if (row.isExpandable) setExpandedPaths([...expandedPaths, row.path]);
  }

  const updateScroll = () => setScroll({ top: viewport.current!.scrollTop, height: viewport.current!.clientHeight });
  useLayoutEffect(() => {
    const observer = new ResizeObserver(updateScroll);
    observer.observe(viewport.current!);
    return () => observer.disconnect();
  }, []);

  const activePath = getPath(active.row, active.column);
  useLayoutEffect(() => onActivePath(activePath), [JSON.stringify(activePath)]);
  useEffect(() => latestPage && onPage(latestPage), [latestPage]);

  useEffect(() => {
    if (!latestPage) return;
    const firstPath = initialPath.length ? initialPath.slice(0, 1) : getRow(0)?.path;
    if (isTree && firstPath) setExpandedPaths([firstPath]);
    if (!initialPath.length) return;
    sendRequest("findRow", { ...baseQuery, path: initialPath }).then(
      (row) => row !== null && moveTo(row, columns.indexOf(initialPath[1] as string) + 1),
      () => {}, // the same error is displayed for the page
    );
  }, [latestPage === undefined]);

  useLayoutEffect(() => {
    if (!needsReveal.current) return;
    needsReveal.current = false;
    const element = viewport.current!;
    const [top, headerHeight] = [active.row * ROW_HEIGHT, isTree ? 0 : ROW_HEIGHT];
    element.scrollTop = Math.min(top, Math.max(element.scrollTop, top + headerHeight + ROW_HEIGHT - element.clientHeight));
    const [indexHeader, header] = [0, active.column].map((column) => element.querySelectorAll<HTMLElement>("[role=columnheader]")[column]);
    if (indexHeader && header) {
      const minScrollLeft = header.offsetLeft + header.offsetWidth - element.clientWidth;
      const maxScrollLeft = active.column ? header.offsetLeft - indexHeader.offsetWidth : 0;
      element.scrollLeft = Math.min(maxScrollLeft, Math.max(element.scrollLeft, minScrollLeft));
    }
    updateScroll();
  });

  function handleKey(event: KeyboardEvent): void {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const row = getRow(active.row);
    const pageRowCount = Math.max(1, Math.floor(scroll.height / ROW_HEIGHT) - 1);
    const runAction = (action: CellAction) => () => activePath && onAction(action, activePath);
    const moveToParent = () => {
      let index = active.row - 1;
      while ((getRow(index)?.path.length ?? 0) >= row!.path.length) index--;
      if (row!.path.length > 1) moveTo(index);
    };
    const action = {
      ArrowDown: () => moveTo(active.row + 1),
      ArrowUp: () => moveTo(active.row - 1),
      PageDown: () => moveTo(active.row + pageRowCount),
      PageUp: () => moveTo(active.row - pageRowCount),
      Home: () => moveTo(0),
      End: () => moveTo(rowCount - 1),
      ArrowRight: () => (!isTree ? moveTo(active.row, active.column + 1) : row && (isExpanded(row) ? moveTo(active.row + 1) : toggleRow(row))),
      ArrowLeft: () => (!isTree ? moveTo(active.row, active.column - 1) : row && (isExpanded(row) ? toggleRow(row) : moveToParent())),
      Enter: runAction("preview"),
      c: runAction("copy"),
      w: runAction("trace"),
    }[event.key];
    if (!action) return;
    event.preventDefault();
    action();
  }

  function getCellProps(row: number, column: number) {
    const isActive = row === active.row && column === active.column;
    const path = getPath(row, column);
    return {
      role: "gridcell" as const,
      id: isActive ? "active-cell" : undefined,
      "aria-selected": isActive,
      onClick: () => setActive({ row, column }),
      onDblClick: () => path && onAction("preview", path),
    };
  }

  const rowIndexes = Array.from({ length: Math.max(0, Math.min(rowCount, lastRow) - firstRow) }, (_, offset) => firstRow + offset);
  const indexWidth = `${String(latestPage?.itemCount ?? 0).length + 5}ch`;
  const gridTemplateColumns = isTree ? "minmax(0, 1fr)" : `${indexWidth} repeat(${columns.length || 1}, minmax(130px, 1fr))`;
  return (
    <div
      class={`item-grid ${baseQuery.layout}`}
      role={isTree ? "treegrid" : "grid"}
      aria-label="Items"
      aria-rowcount={rowCount}
      aria-activedescendant="active-cell"
      tabIndex={0}
      ref={viewport}
      onScroll={updateScroll}
      onKeyDown={handleKey}
    >
      {error && <p class="placeholder failure" role="alert">{error}</p>}
      {latestPage && !rowCount && <p class="placeholder">{latestPage.itemCount ? "No item matches the search." : "No items."}</p>}
      {rowCount > 0 && (
        <div class="rows" style={{ height: `${(rowCount + (isTree ? 0 : 1)) * ROW_HEIGHT}px`, minWidth: `calc(${indexWidth} + ${columns.length * 130}px)` }}>
          {!isTree && (
            <div class="row header" role="row" style={{ gridTemplateColumns }}>
              <div role="columnheader" class="index">#</div>
              {columns.map((column) => <div role="columnheader" title={column}>{column}</div>)}
            </div>
          )}
          <div style={{ height: `${firstRow * ROW_HEIGHT}px` }} />
          {rowIndexes.map((index) => {
            const row = getRow(index);
            return (
              <div
                key={index}
                class={row?.error ? "row failed" : "row"}
                role="row"
                aria-rowindex={index + 1}
                aria-level={isTree ? row?.path.length : undefined}
                aria-expanded={row?.isExpandable ? isExpanded(row) : undefined}
                title={row?.error ?? undefined}
                style={{ gridTemplateColumns }}
              >
                {row && isTree && (
                  <div {...getCellProps(index, 0)} style={{ paddingLeft: `${(row.path.length - 1) * INDENT_WIDTH + 4}px` }}>
                    <span class="twistie" onClick={() => toggleRow(row)} onDblClick={(event) => event.stopPropagation()}>
                      {row.isExpandable && (isExpanded(row) ? "▾" : "▸")}
                    </span>
                    <span class="key">{row.path.length > 1 ? row.path.at(-1) : `${row.error ? "✗ " : ""}item ${row.path[0]}`}</span>{" "}
                    {!isExpanded(row) && <Value cell={row.cells[0]} />}
                  </div>
                )}
                {row && !isTree && <div {...getCellProps(index, 0)} class="index">{row.error && "✗ "}{formatNumber(row.path[0] as number)}</div>}
                {row && columns.map((column, offset) => <div {...getCellProps(index, offset + 1)}><Value cell={getCell(index, column)} /></div>)}
              </div>
            );
          })}
        </div>
      )}
    </div>
  );
}

function Value({ cell }: { cell: Cell | null | undefined }) {
  return cell ? <span class={`value-${cell.kind}`}>{cell.text}</span> : null;
}
