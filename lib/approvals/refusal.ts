import type { Finding, ReasonIn } from '../job/reasons.js';

/** Why a rule does not approve a request. */
export type Refusal = Finding<ReasonIn<'refusal'>>;

const LONGEST_QUOTE = 100;

/** A requester's text: short, on one line, and with nothing that can pass for something else. */
export function quote(text: string): string {
  const short = text.length > LONGEST_QUOTE ? `${text.slice(0, LONGEST_QUOTE)}...` : text;
  return JSON.stringify(short).replace(
    /[^ -~]/g,
    (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}
