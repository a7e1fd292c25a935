import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import type { Graph, GraphNode } from "../src/runView/messages";
import { findNextFailure, IterationSelector } from "./IterationSelector";
import { BlockLayout, formatDetails, layOutBlock } from "./layout";
import { flattenNodes } from "./selection";

const STATUS_SYMBOLS: Record<string, string> = { completed: "✓", failed: "✗", running: "●", waiting: "‖" };
const ZOOM_FACTOR = 1.25;
const MIN_ZOOM = 0.1;
const MAX_ZOOM = 2;

interface Props {
  graph: Graph;
  selectedNode: GraphNode | undefined;
  onSelectStep(step: string): void;
  onSelectIteration(loop: GraphNode, iteration: number): void;
}

export function GraphPane(props: Props) {
  const { graph, selectedNode, onSelectStep, onSelectIteration } = props;
  const rootLayout = useMemo(() => layOutBlock(graph.nodes), [graph]);
  const [zoom, setZoom] = useState(1);
  const viewport = useRef<HTMLDivElement>(null);
  const changeZoom = (value: number) => setZoom(Math.min(MAX_ZOOM, Math.max(MIN_ZOOM, value)));

  useLayoutEffect(() => {
    const element = viewport.current!;
    const button = element.querySelector<HTMLElement>('[aria-current="true"]');
    if (document.hasFocus() && document.activeElement?.matches(".node-header")) button?.focus({ preventScroll: true });
    const revealSelection = () => button?.scrollIntoView({ block: "nearest", inline: "nearest" });
    const observer = new ResizeObserver(revealSelection);
    observer.observe(element);
    return () => observer.disconnect();
  }, [selectedNode?.step, zoom]);

  function fitGraph(): void {
    const { clientWidth, clientHeight } = viewport.current!;
    changeZoom(zoom === 1 ? Math.min(1, clientWidth / rootLayout.width, clientHeight / rootLayout.height) : 1);
  }

  function handleKey(event: KeyboardEvent): void {
    if (!(event.target as Element).matches(".node-header") || event.ctrlKey || event.metaKey || event.altKey) return;
    const nodes = flattenNodes(graph.nodes);
    const index = nodes.indexOf(selectedNode!);
    const loop = nodes.findLast((node) => node.iterations && `${selectedNode?.step}/`.startsWith(`${node.step}/`));
    const selectNode = (node?: GraphNode) => node && onSelectStep(node.step);
    const selectIteration = (iteration?: number) => loop && iteration !== undefined && onSelectIteration(loop, iteration);
    const action = {
      ArrowDown: () => selectNode(nodes[index + 1]),
      ArrowUp: () => selectNode(nodes[index - 1]),
      Home: () => selectNode(nodes[0]),
      End: () => selectNode(nodes.at(-1)),
      ArrowLeft: () => loop && selectIteration(loop.iterations!.selected - 1),
      ArrowRight: () => loop && selectIteration(loop.iterations!.selected + 1),
      f: () => loop && selectIteration(findNextFailure(loop.iterations!)),
    }[event.key];
    if (!action) return;
    event.preventDefault();
    action();
  }

  return (
    <section class="graph-pane" aria-label="Graph">
      <header class="toolbar">
        <h1 title={graph.title}>{graph.title}</h1>
        <span class={`run-summary status-${graph.status}`} role="status" title={graph.summary}>{graph.summary}</span>
        <button aria-label="Zoom out" onClick={() => changeZoom(zoom / ZOOM_FACTOR)}>−</button>
        <button aria-label="Zoom in" onClick={() => changeZoom(zoom * ZOOM_FACTOR)}>+</button>
        <button onClick={fitGraph}>{zoom === 1 ? "Fit" : "100%"}</button>
      </header>
      <div class="graph-viewport" ref={viewport} tabIndex={-1} onKeyDown={handleKey}>
        <div class="graph" style={{ zoom }}>
          <Block {...props} block={rootLayout} />
        </div>
      </div>
    </section>
  );
}

function Block(props: Props & { block: BlockLayout }) {
  const { block, selectedNode, onSelectStep, onSelectIteration } = props;
  return (
    <div class="block" style={{ width: `${block.width}px`, height: `${block.height}px` }}>
      <svg width={block.width} height={block.height} aria-hidden="true">
        {block.edges.map(({ points, label, labelCenter, isEmpty }) => (
          <g class={isEmpty ? "edge empty" : "edge"}>
            <polyline points={points.map(({ x, y }) => `${x},${y}`).join(" ")} />
            <path d={`M${points.at(-1)!.x},${points.at(-1)!.y} l-3.5,-5 h7 z`} />
            <text x={labelCenter.x} y={labelCenter.y}>{label}</text>
          </g>
        ))}
      </svg>
      {block.nodes.map(({ node, left, top, width, height, body }) => (
        <div
          key={node.name}
          class={`node status-${node.status.replace(" ", "-")} ${body ? "has-body" : ""} ${node.hasFailure ? "has-failure" : ""}`}
          style={{ left: `${left}px`, top: `${top}px`, width: `${width}px`, height: `${height}px` }}
        >
          <button
            class="node-header"
            data-step={node.step}
            aria-current={node === selectedNode}
            aria-label={`${node.step}, ${node.status}${node.hasFailure && node.status !== "failed" ? " with failed items" : ""}, ${node.effects}`}
            title={node.step}
            tabIndex={node === selectedNode ? 0 : -1}
            onClick={() => onSelectStep(node.step)}
          >
            <span class="symbol">{node.hasFailure && node.status !== "failed" ? "!" : (STATUS_SYMBOLS[node.status] ?? "○")}</span>
            <span class="name">{node.name}</span>
            <span class="details">{formatDetails(node)}</span>
            {node.effects !== "pure" && <span class={`badge effects-${node.effects}`}>{node.effects}</span>}
          </button>
          {node.iterations && (
            <IterationSelector name={node.name} iterations={node.iterations} onSelect={(iteration) => onSelectIteration(node, iteration)} />
          )}
          {body && <Block {...props} block={body} />}
        </div>
      ))}
    </div>
  );
}
