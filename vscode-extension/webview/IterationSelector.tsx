import type { Iterations } from "../src/runView/messages";
import { formatNumber } from "./text";

// The strip is narrower than this many pixels, so more marks would not be distinguishable.
const MARK_COUNT = 200;

/** Returns the first failed iteration after the selected one, wrapping around. */
export function findNextFailure({ selected, failedRanges }: Iterations): number | undefined {
  const range = failedRanges.find(([, last]) => last > selected);
  return range ? Math.max(range[0], selected + 1) : failedRanges[0]?.[0];
}

export function IterationSelector(props: { name: string; iterations: Iterations; onSelect(iteration: number): void }) {
  const { name, iterations, onSelect } = props;
  const { selected, count, startedCount, failedRanges } = iterations;
  const failedCount = failedRanges.reduce((sum, [first, last]) => sum + last - first + 1, 0);
  const toPercent = (value: number) => `${(100 * value) / count}%`;
  const marks = new Map(failedRanges.map((range) => [range.map((end) => Math.floor((end * MARK_COUNT) / count)).join(), range]));
  return (
    <div class="iterations">
      <input
        type="number"
        aria-label={`Iteration of ${name}`}
        min={0}
        max={count - 1}
        ref={(input) => {
          // Write the value only when the selection changes, so that a refresh keeps what is being typed.
          if (input && input.dataset.selected !== String(selected)) input.value = input.dataset.selected = String(selected);
        }}
        style={{ width: `${String(count).length + 4}ch` }}
        onChange={({ currentTarget }) => Number.isInteger(currentTarget.valueAsNumber) && onSelect(currentTarget.valueAsNumber)}
      />
      <span class="muted">of {formatNumber(count)}</span>
      <div class="strip" onClick={(event) => {
        const { left, width } = event.currentTarget.getBoundingClientRect();
        onSelect(Math.floor(((event.clientX - left) / width) * count));
      }}>
        <span class="strip-started" style={{ width: toPercent(startedCount) }} />
        {[...marks.values()].map(([first, last]) => (
          <span class="strip-failure" style={{ left: toPercent(first), width: toPercent(last - first + 1) }} />
        ))}
        <span class="strip-selection" style={{ left: toPercent(selected), width: toPercent(1) }} />
      </div>
      {failedCount > 0 && (
        <button class="link failure" title="Go to the next failed iteration (F)" onClick={() => onSelect(findNextFailure(iterations)!)}>
          {formatNumber(failedCount)} failed
        </button>
      )}
    </div>
  );
}
