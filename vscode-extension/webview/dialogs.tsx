import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Confirmation, Link } from "../src/runView/messages";
import { useResponse } from "./host";
import { formatCount, formatNumber, Sentence } from "./text";

// The browser lays out only the chunks that are in view, so a megabyte of text opens quickly.
const CHUNK_PATTERN = /[^]{1,20000}(?:\n|$)|[^]{1,20000}/gu;

/** A modal dialog. The focus starts on the `autofocus` button, and Escape calls `onClose`. */
function Dialog({ title, onClose, children }: { title: string; onClose(): void; children: ComponentChildren }) {
  const dialog = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => {
    const previousFocus = document.activeElement as HTMLElement | null;
    dialog.current!.showModal();
    return () => queueMicrotask(() => previousFocus?.focus({ preventScroll: true }));
  }, []);
  return (
    <dialog ref={dialog} aria-label={title} onClose={onClose}>
      <h2><Sentence text={title} /></h2>
      {children}
    </dialog>
  );
}

function LongText({ text }: { text: string }) {
  return <pre tabIndex={0}>{text.match(CHUNK_PATTERN)?.map((chunk) => <span class="chunk">{chunk}</span>)}</pre>;
}

function CloseButton({ onClose }: { onClose(): void }) {
  return <footer><button class="primary" autofocus onClick={onClose}>Close</button></footer>;
}

export function PreviewDialog({ link, query, onClose }: { link: Link; query: string; onClose(): void }) {
  const { result, error } = useResponse("value", { ...link, query });
  const [index, ...keys] = link.path;
  return (
    <Dialog title={[`Item ${index}`, ...keys].join(" › ")} onClose={onClose}>
      {error && <p class="failure" role="alert">{error}</p>}
      {result?.image && <img src={result.image} alt="The image in this value" />}
      {result && <LongText text={result.text} />}
      {!!result?.omittedLength && <p class="muted">{formatCount(result.omittedLength, "more character")} not shown.</p>}
      <CloseButton onClose={onClose} />
    </Dialog>
  );
}

export function TraceDialog({ link, onFollowLink, onClose }: { link: Link; onFollowLink(link: Link): void; onClose(): void }) {
  const { result, error } = useResponse("trace", link);
  return (
    <Dialog title="Where did this come from?" onClose={onClose}>
      {error && <p class="failure" role="alert"><Sentence text={error} /></p>}
      {result && <p><Sentence text={result.conclusion} /></p>}
      <ol class="examples">
        {result?.entries.map((entry) => (
          <li class={entry.isLastChange ? "last-change" : ""}>
            <button class="link" onClick={() => onFollowLink({ ...entry.link, run: link.run })}>
              {entry.link.step}, item {entry.link.path[0]}
            </button>
            {entry.value === null ? <span class="muted">absent</span> : <code>{entry.value}</code>}
            {entry.note && <span class="muted">{entry.note}</span>}
          </li>
        ))}
      </ol>
      <CloseButton onClose={onClose} />
    </Dialog>
  );
}

export function ConfirmationDialog({ confirmation, onAnswer }: { confirmation: Confirmation; onAnswer(isConfirmed: boolean): void }) {
  const { question, requests, notes } = confirmation;
  const [index, setIndex] = useState(0);
  const moveBy = (offset: number) => setIndex((index + offset + requests.length) % requests.length);
  return (
    <Dialog title={question} onClose={() => onAnswer(false)}>
      {requests.length > 1 && (
        <div class="toolbar">
          <span role="status">Request {formatNumber(index + 1)} of {formatNumber(requests.length)}</span>
          <button onClick={() => moveBy(-1)}>Previous</button>
          <button onClick={() => moveBy(1)}>Next</button>
        </div>
      )}
      <LongText text={requests[index] ?? ""} />
      {notes.map((note) => <p class="muted"><Sentence text={note} /></p>)}
      <footer>
        <button class="primary" autofocus onClick={() => onAnswer(false)}>Cancel</button>
        <button class="secondary" onClick={() => onAnswer(true)}>{requests.length > 1 ? `Send all ${formatNumber(requests.length)}` : "Send"}</button>
      </footer>
    </Dialog>
  );
}
