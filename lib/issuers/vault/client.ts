// Vault's HTTP API. certrotor makes four kinds of request, and none of the clients on npm has a
// deadline, a limit on replies, or errors that keep the token out.

import { z, type ZodType } from 'zod';
import { redact } from '../../kube/redact.js';
import { messageOf } from '../../util/errors.js';
import { type Answer, call } from '../../util/http.js';
import { once } from '../../util/memo.js';
import { readTextFile } from '../../util/text.js';
import { type Clock, SECOND } from '../../util/time.js';
import { parseJson } from '../../util/values.js';
import { createPacer, IssuerError } from '../pacer.js';
import { isProtected, type VaultServer } from './settings.js';

export interface VaultRequest<T> {
  /** Below `/v1/`. */
  readonly path: string;
  /** It is given the reply's JSON, or its text if it is none. */
  readonly schema: ZodType<T>;
  /** It is told Vault's time, at the moment of sending. */
  readonly body?: (now: number) => object;
  readonly token?: string;
  /** What else in the request must not be shown, should the reply quote it. */
  readonly secret?: string;
  /** That of the run which waits. Omitted: the sweep's. */
  readonly signal?: AbortSignal;
  /** It can as well wait for the next sweep, so it is sent once and takes no turn. */
  readonly isOptional?: boolean;
}

/** Rejects with an `IssuerError`. */
export type VaultClient = <T>(request: VaultRequest<T>) => Promise<T>;

/** Vault says the same of a token that has ended and of one that lacks the right. */
export class Denied extends IssuerError {}

const errorsSchema = z.object({ errors: z.array(z.string()) });
/** A token of Vault's in any of its forms, whoever's it is. */
const TOKEN = /\b(hv[sbr]|[sbr])\.[\w-]{20,}/g;

export function createClient(
  server: VaultServer,
  timeout: number,
  clock: Clock,
  ended: AbortSignal,
): VaultClient {
  const { address, namespace, caFile } = server;
  const paced = createPacer(clock);
  let clockOffset = 0;
  const trusted = once(async () => (caFile === undefined ? undefined : readTextFile(caFile)));

  async function send({ path, body, token }: VaultRequest<unknown>): Promise<Answer> {
    const ca = await trusted().catch((error: unknown) => {
      throw new IssuerError('refused', `certrotor ${messageOf(error)}`);
    });
    const deadline = AbortSignal.timeout(timeout);
    const request = {
      headers: {
        'x-vault-request': 'true',
        ...(body && { 'content-type': 'application/json' }),
        ...(token && { 'x-vault-token': token }),
        ...(namespace && { 'x-vault-namespace': namespace }),
      },
      body: body && JSON.stringify(body(clock.now() + clockOffset)),
      ca,
      signal: AbortSignal.any([deadline, ended]),
    };
    try {
      const url = new URL(`${address}/v1/${path}`);
      const answer = await call(url, request);
      const active = activeNode(answer, url);
      return active ? await call(active, request) : answer;
    } catch (error) {
      const kind = deadline.aborted || ended.aborted ? 'silent' : 'failing';
      throw new IssuerError(kind, `Vault cannot be reached: ${redact(messageOf(error))}`);
    }
  }

  async function attempt<T>(request: VaultRequest<T>): Promise<T> {
    const answer = await send(request);
    clockOffset = Date.parse(answer.headers.date ?? '') - clock.now() || 0;
    const text = answer.body.toString();
    const value = parseJson(text) ?? text;
    const about = `Vault at ${new URL(address).host} answered ${request.path} with`;
    if (answer.status >= 300)
      throw failureOf(answer, `${about} ${causeIn(value, answer, request)}`);
    const parsed = request.schema.safeParse(value);
    if (parsed.success) return parsed.data;
    throw new IssuerError('refused', `${about} something that is not its usual reply`);
  }

  return (request) =>
    request.isOptional ? attempt(request) : paced(() => attempt(request), request.signal ?? ended);
}

/** A standby that forwards no requests names the active node. A token never goes down to http. */
function activeNode({ status, headers: { location = '' } }: Answer, asked: URL): URL | undefined {
  const url = status === 307 && URL.canParse(location) ? new URL(location) : undefined;
  return url && isProtected(url) && [asked.protocol, 'https:'].includes(url.protocol)
    ? url
    : undefined;
}

/** A body that is not Vault's own form of error is never quoted. */
function causeIn(value: unknown, { status }: Answer, request: VaultRequest<unknown>): string {
  const said = errorsSchema.safeParse(value).data?.errors.join('; ') ?? '';
  const secrets = [request.token ?? [], request.secret ?? [], said.match(TOKEN) ?? []].flat();
  const cause = redact(said.replace(/\d+ errors? occurred:|\t\* /g, ''), secrets);
  return cause ? `${status}: ${cause}` : String(status);
}

function failureOf({ status, headers }: Answer, message: string): IssuerError {
  if (status === 403) return new Denied('refused', message);
  if (status === 429)
    return new IssuerError('throttled', message, Number(headers['retry-after']) * SECOND || 0);
  // A 412 comes from a replica that has yet to hear of the token.
  return new IssuerError(status >= 500 || status === 412 ? 'failing' : 'refused', message);
}
