import type { Link, Result } from "../src/runView/messages";
import { Sentence } from "./text";

/** Shows the verdict, the summary by field, and then the examples of each change. */
export function ResultPane({ result, onFollowLink }: { result: Result; onFollowLink(link: Link): void }) {
  const { title, verdict, isOk, groups, notes } = result;
  return (
    <div class="result" tabIndex={0}>
      <h2 aria-live="polite">
        <span class={`verdict ${isOk ? "is-ok" : "is-failing"}`}>{verdict}</span> {title}
      </h2>
      {groups.length > 1 && <ul class="summary">{groups.map(({ summary }) => <li><Sentence text={summary} /></li>)}</ul>}
      {groups.map(({ summary, examples }) => (
        <section>
          <h3><Sentence text={summary} /></h3>
          <ul class="examples">
            {examples.map(({ label, link, before, after, message }) => (
              <li>
                <button class="link" onClick={() => onFollowLink(link)}>{label}</button>
                {before != null && <del>{before}</del>}
                {before != null && after != null && <span class="muted">→</span>}
                {after != null && <ins>{after}</ins>}
                {message && <span><Sentence text={message} /></span>}
              </li>
            ))}
          </ul>
        </section>
      ))}
      {notes.map((note) => <p class="muted"><Sentence text={note} /></p>)}
    </div>
  );
}
