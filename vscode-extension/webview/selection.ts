// Maps step addresses, such as `each/3/title`, to the nodes of the displayed graph.
import type { Graph, GraphNode } from "../src/runView/messages";

export function flattenNodes(nodes: GraphNode[]): GraphNode[] {
  return nodes.flatMap((node) => [node, ...flattenNodes(node.children)]);
}

function stripIterations(address: string): string {
  return address.replace(/\/\d+(?=\/|$)/g, "");
}

/** Returns the node of `address`, in whichever iteration the graph displays. */
export function findNode(graph: Graph, address: string): GraphNode | undefined {
  const key = stripIterations(address);
  return flattenNodes(graph.nodes).find((node) => stripIterations(node.step) === key);
}

/** Returns the node at which the run stopped, else the last one that it reached. */
export function findDefaultNode(graph: Graph): GraphNode | undefined {
  const nodes = flattenNodes(graph.nodes);
  return (graph.stoppedAt && findNode(graph, graph.stoppedAt)) || nodes.findLast((node) => node.version) || nodes[0];
}

/** Returns the address of `selectedStep` in `iteration` of `loop`, or of the loop's first node if it is outside. */
export function moveToIteration(loop: GraphNode, iteration: number, selectedStep: string): string {
  const inside = selectedStep.startsWith(`${loop.step}/`) ? selectedStep : (loop.children[0]?.step ?? `${loop.step}/0`);
  const clampedIteration = Math.max(0, Math.min(loop.iterations!.count - 1, iteration));
  return `${loop.step}/${inside.slice(loop.step.length + 1).replace(/^\d+/, String(clampedIteration))}`;
}
