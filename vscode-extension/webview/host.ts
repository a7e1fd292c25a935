// The webview's connection to the extension.
import { useEffect, useState } from "preact/hooks";
import type { ExtensionMessage, Requests, WebviewMessage } from "../src/runView/messages";

declare function acquireVsCodeApi(): { postMessage(message: WebviewMessage): void; setState(state: object): void };

export const host = acquireVsCodeApi();
const pendingRequests = new Map<number, { resolve(result: unknown): void; reject(error: Error): void }>();
let requestCount = 0;

export function addMessageListener(listener: (message: ExtensionMessage) => void): void {
  window.addEventListener("message", (event) => listener(event.data));
}

addMessageListener((message) => {
  if (message.type !== "response") return;
  const request = pendingRequests.get(message.id);
  pendingRequests.delete(message.id);
  if (message.error === undefined) request?.resolve(message.result);
  else request?.reject(new Error(message.error));
});

export function sendRequest<Method extends keyof Requests>(method: Method, params: Requests[Method][0]): Promise<Requests[Method][1]> {
  return new Promise((resolve, reject) => {
    const id = ++requestCount;
    pendingRequests.set(id, { resolve: resolve as (result: unknown) => void, reject });
    host.postMessage({ type: "request", id, method, params });
  });
}

/** Sends a request whenever `params` change. Both fields are undefined until it is answered. */
export function useResponse<Method extends keyof Requests>(method: Method, params: Requests[Method][0]) {
  const key = JSON.stringify(params);
  const [state, setState] = useState<{ key?: string; result?: Requests[Method][1]; error?: string }>({});
  useEffect(() => {
    let isCurrent = true;
    sendRequest(method, params).then(
      (result) => isCurrent && setState({ key, result }),
      (error: Error) => isCurrent && setState({ key, error: error.message }),
    );
    return () => void (isCurrent = false);
  }, [key]);
  return state.key === key ? state : {};
}
