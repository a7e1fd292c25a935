// Lays out each block with dagre, innermost first, and nests the results.
import { graphlib, layout } from "@dagrejs/dagre";
import type { GraphEdge, GraphNode } from "../src/runView/messages";
import { formatCount, formatNumber } from "./text";

export const NODE_HEIGHT = 26;
const SELECTOR_HEIGHT = 26;
const MIN_LOOP_WIDTH = 290;
const MAX_NAME_WIDTH = 260;
const LABEL_HEIGHT = 14;
const MARGIN = 10;
// Contains a character that no step address has.
const ENTRY_ID = " entry";

interface Point {
  x: number;
  y: number;
}

export interface BlockLayout {
  width: number;
  height: number;
  nodes: { node: GraphNode; left: number; top: number; width: number; height: number; body?: BlockLayout }[];
  edges: { points: Point[]; label: string; labelCenter: Point; isEmpty: boolean }[];
}

const canvas = document.createElement("canvas").getContext("2d")!;

function measureText(text: string, font: string): number {
  canvas.font = `${font} ${getComputedStyle(document.body).fontFamily}`;
  return Math.ceil(canvas.measureText(text).width);
}

export function formatDetails(node: GraphNode): string {
  return [node.type, node.status !== "completed" && node.status, node.duration].filter(Boolean).join(" · ");
}

function measureNode(node: GraphNode): number {
  const nameWidth = Math.min(MAX_NAME_WIDTH, measureText(node.name, "600 12px"));
  const badgeWidth = node.effects === "pure" ? 0 : measureText(node.effects, "10px") + 18;
  return 48 + nameWidth + measureText(formatDetails(node), "11px") + badgeWidth;
}

function formatEdgeLabel({ port, itemCount }: GraphEdge): string {
  if (itemCount === null) return port === "main" ? "" : port;
  return port === "main" ? formatCount(itemCount, "item") : `${port}: ${formatNumber(itemCount)}`;
}

export function layOutBlock(nodes: GraphNode[]): BlockLayout {
  const hasEntry = nodes.some((node) => node.edges.some((edge) => edge.source === null));
  const graph = new graphlib.Graph({ multigraph: true });
  graph.setGraph({ rankdir: "TB", nodesep: 16, edgesep: 12, ranksep: 12, marginx: MARGIN, marginy: hasEntry ? 0 : MARGIN });
  if (hasEntry) graph.setNode(ENTRY_ID, { width: 1, height: 1 });

  const sizedNodes = nodes.map((node) => {
    const body = node.children.length ? layOutBlock(node.children) : undefined;
    const width = Math.max(measureNode(node), (body?.width ?? 0) + 2, node.iterations ? MIN_LOOP_WIDTH : 0);
    const height = NODE_HEIGHT + (node.iterations ? SELECTOR_HEIGHT : 0) + (body?.height ?? 0);
    graph.setNode(node.step, { width, height });
    return { node, width, height, body };
  });
  const labeledEdges = nodes.flatMap((node) =>
    node.edges.map((edge, index) => {
      const id = { v: edge.source ?? ENTRY_ID, w: node.step, name: String(index) };
      const label = formatEdgeLabel(edge);
      graph.setEdge(id, { width: measureText(label, "10px") + 1, height: LABEL_HEIGHT, labelpos: "r", labeloffset: 5 });
      return { id, label, isEmpty: !edge.itemCount };
    }),
  );
  layout(graph);

  return {
    width: Math.ceil(graph.graph().width),
    height: Math.ceil(graph.graph().height) + (hasEntry ? MARGIN : 0),
    nodes: sizedNodes.map((sized) => {
      const { x, y } = graph.node(sized.node.step);
      return { ...sized, left: Math.round(x - sized.width / 2), top: Math.round(y - sized.height / 2) };
    }),
    edges: labeledEdges.map(({ id, label, isEmpty }) => {
      const { points, x, y } = graph.edge(id);
      return { points: routeEdge(points, graph.node(id.v), graph.node(id.w)), label, labelCenter: { x, y }, isEmpty };
    }),
  };
}

type Box = Point & { width: number; height: number };

/** Attaches the edge to the bottom of `source` and the top of `target`, vertically where possible. */
function routeEdge(points: Point[], source: Box, target: Box): Point[] {
  const middlePoints = points.slice(1, -1).flatMap(({ x, y }) => [-1, 1].map((side) => ({ x, y: y + (side * LABEL_HEIGHT) / 2 })));
  const getAnchor = (box: Box, neighbor: Point, side: number) => {
    const reach = Math.max(0, box.width / 2 - MARGIN);
    return { x: Math.min(box.x + reach, Math.max(box.x - reach, neighbor.x)), y: box.y + (side * box.height) / 2 };
  };
  return [getAnchor(source, middlePoints[0] ?? target, 1), ...middlePoints, getAnchor(target, middlePoints.at(-1) ?? source, -1)];
}
