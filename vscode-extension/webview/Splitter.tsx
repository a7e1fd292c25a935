const MIN_PERCENT = 10;
const MAX_PERCENT = 80;
const KEY_STEP_PERCENT = 5;

/** The divider below the graph. `percent` is the graph's share of the page height. */
export function Splitter({ percent, onChange }: { percent: number; onChange(percent: number): void }) {
  const setPercent = (value: number) => onChange(Math.min(MAX_PERCENT, Math.max(MIN_PERCENT, value)));
  return (
    <div
      class="splitter"
      role="separator"
      aria-label="Graph height"
      aria-orientation="horizontal"
      aria-valuenow={Math.round(percent)}
      tabIndex={0}
      onKeyDown={({ key }) => setPercent(percent + ({ ArrowUp: -KEY_STEP_PERCENT, ArrowDown: KEY_STEP_PERCENT }[key] ?? 0))}
      onPointerDown={(event) => event.currentTarget.setPointerCapture(event.pointerId)}
      onPointerMove={(event) => event.currentTarget.hasPointerCapture(event.pointerId) && setPercent((100 * event.clientY) / window.innerHeight)}
    />
  );
}
