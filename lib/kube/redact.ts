import { sanitised } from '../util/words.js';

const MAX_LENGTH = 1000;
const MAX_SEARCHED = 16 * MAX_LENGTH;
const OMITTED = '[omitted]';
/** Anything shorter would blank out ordinary words. */
const MIN_SECRET_LENGTH = 4;

export { sanitised };

/**
 * Makes someone else's message fit to show. The API server quotes the whole object in some
 * refusals, parts that we never sent included, so known secrets are not all that has to go.
 */
export function redact(message: string, secrets: readonly string[] = []): string {
  let text = withoutQuotedObject(message);
  const known = secrets.filter(({ length }) => length >= MIN_SECRET_LENGTH).flatMap(spellings);
  for (const secret of known.toSorted((a, b) => b.length - a.length))
    text = text.replaceAll(secret, OMITTED);
  // Between words, or the stump of a key would be too short to recognise.
  if (text.length > MAX_SEARCHED)
    text = `${text.slice(0, text.lastIndexOf(' ', MAX_SEARCHED) + 1)}…`;
  // A space and not an escape, which would run into the start of a secret and disguise it.
  text = text
    .replace(/[\p{Cc}\p{Cf}\s]+/gu, ' ')
    .trim()
    .replace(/-----BEGIN .*?(-----END [A-Z\d ]+-----|$)/g, OMITTED)
    // A header or a JWT. Plain words, as in "Basic authentication", are neither.
    .replace(/\b(Bearer|Basic) (?![a-z]+\b(?![-.]\w))[\w.~+/=-]{8,}/g, `$1 ${OMITTED}`)
    .replace(/(?<![\w-])eyJ[\w-]+\.[\w.-]+/g, OMITTED)
    // Longer than a SHA-256 digest, which is worth showing.
    .replace(/[\da-f]{65,}/gi, OMITTED)
    // How Go prints a []byte.
    .replace(/(?:(?:0x[\da-f]{1,2}|\d{1,3}),? ){8,}(?:0x[\da-f]{1,2}|\d{1,3})/g, OMITTED)
    // Base64, which unlike a long URL path has capitals and digits.
    .replace(/[A-Za-z\d+/]{40,}=*/g, (run) =>
      /[A-Z]/.test(run) && /\d/.test(run) ? OMITTED : run,
    );
  return text.length > MAX_LENGTH ? `${text.slice(0, MAX_LENGTH)}…` : text;
}

/** As it is, in hex, and in base64 at each of the three places where it can start in a longer text. */
function spellings(secret: string): string[] {
  const bytes = Buffer.from(secret);
  const inBase64 = [0, 1, 2].map((offset) =>
    Buffer.concat([Buffer.alloc(offset), bytes])
      .toString('base64')
      .slice(Math.ceil((offset * 4) / 3), Math.floor(((offset + bytes.length) * 4) / 3)),
  );
  return [secret, bytes.toString('hex'), ...inBase64];
}

function withoutQuotedObject(text: string): string {
  const start = text.search(/\{|map\[/);
  if (start < 0) return text;
  const close = text.lastIndexOf(text[start] === '{' ? '}' : ']');
  const rest = text.slice(start);
  if (!/data\\*"?:|\[\](byte|uint8)/i.test(rest)) return text;
  const end = close < start ? text.length : Math.max(close, text.lastIndexOf('}')) + 1;
  return text.slice(0, start) + OMITTED + text.slice(end);
}

/** The Secret data in a JSON object or JSON patch, both as it was sent and decoded. */
export function secretsIn(body: unknown): string[] {
  return strings(body, false).flatMap((value) => [
    value,
    Buffer.from(value, 'base64').toString().trim(),
  ]);
}

function strings(value: unknown, secret: boolean): string[] {
  if (typeof value === 'string') return secret ? [value] : [];
  if (typeof value !== 'object' || value === null) return [];
  const isData = (path: unknown): boolean =>
    typeof path === 'string' && /^\/(data|stringData)(\/|$)/.test(path);
  const patchesData = 'path' in value && isData(value.path);
  return Object.entries(value).flatMap(([key, child]) =>
    strings(child, secret || isData(`/${key}`) || (patchesData && key === 'value')),
  );
}

/** People paste a kubeconfig, or its base64, where the path of one belongs. */
export function shownPath(path: string): string {
  return /[\n{]|[A-Za-z\d+/=]{100}/.test(path)
    ? '(content, where a path belongs)'
    : sanitised(path);
}
