import { useEffect, useMemo, useReducer, useRef } from "preact/hooks";
import type { Page, RowQuery } from "../src/runView/messages";
import { sendRequest } from "./host";

export const PAGE_SIZE = 100;
const MAX_CACHED_PAGE_COUNT = 20;

interface PageCache {
  pages: Map<number, Page>;
  /** The union of the pages' columns, in order of appearance. */
  columns: string[];
  latestPage?: Page;
  error?: string;
  isLoading: boolean;
}

/** Loads the pages that hold `firstRow` to `lastRow`, one at a time, so that fast scrolling skips pages. */
export function usePages(rowQuery: RowQuery, firstRow: number, lastRow: number): PageCache {
  const cache = useMemo<PageCache>(() => ({ pages: new Map(), columns: [], isLoading: false }), [JSON.stringify(rowQuery)]);
  const displayedCache = useRef(cache);
  const [, rerender] = useReducer((count: number, _: void) => count + 1, 0);

  useEffect(() => {
    const numbers = [firstRow, lastRow].map((row) => Math.floor(row / PAGE_SIZE));
    const number = numbers.find((each) => !cache.pages.has(each));
    if (number === undefined || cache.isLoading || cache.error) return;
    cache.isLoading = true;
    sendRequest("rows", { ...rowQuery, offset: number * PAGE_SIZE, limit: PAGE_SIZE })
      .then(
        (page) => {
          if (cache.pages.size >= MAX_CACHED_PAGE_COUNT) cache.pages.delete(cache.pages.keys().next().value!);
          cache.pages.set(number, page);
          cache.columns = [...new Set([...cache.columns, ...page.columns])];
          cache.latestPage = page;
        },
        (error: Error) => (cache.error = error.message),
      )
      .then(() => {
        cache.isLoading = false;
        rerender();
      });
  });

  // Keep the previous rows until the new ones arrive, so that the scroll position survives.
  if (cache.latestPage || cache.error) displayedCache.current = cache;
  return displayedCache.current;
}
