import { randomUUID } from "node:crypto";
import * as vscode from "vscode";

/** Returns the webview's HTML. It holds no run data, and its policy allows no network access. */
export function renderPage(webview: vscode.Webview, assetDirectory: vscode.Uri): string {
  const nonce = randomUUID();
  const getAssetUri = (name: string) => webview.asWebviewUri(vscode.Uri.joinPath(assetDirectory, name));
  const policy = [
    "default-src 'none'",
    `script-src 'nonce-${nonce}'`,
    `style-src 'nonce-${nonce}'`,
    "img-src data:",
    "base-uri 'none'",
    "form-action 'none'",
  ].join("; ");
  return `<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="${policy}">
<title>dejarun run view</title>
<link rel="stylesheet" nonce="${nonce}" href="${getAssetUri("webview.css")}">
</head>
<body><script nonce="${nonce}" src="${getAssetUri("webview.js")}"></script></body>
</html>`;
}
