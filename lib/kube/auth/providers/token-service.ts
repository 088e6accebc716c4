// Requests to a token service, whichever library makes them: their way, their deadline, and what
// may be said when they fail.

import { setMaxListeners } from 'node:events';
import http from 'node:http';
import type { AgentConnectOpts } from 'agent-base';
import { orAbort } from '../../../util/async.js';
import { messageOf, systemCode } from '../../../util/errors.js';
import { EnvironmentAgent } from '../../../util/proxy/agent.js';
import { ProxyError } from '../../../util/proxy/rules.js';
import { roughly, SECOND } from '../../../util/time.js';
import { KubeError } from '../../errors.js';
import { sanitised } from '../../redact.js';

const DEADLINE = 15 * SECOND;

/** A reply may quote our request, and a parser the key that it read. Only such codes are passed on. */
const QUOTABLE = new RegExp(
  `\\b(${[
    'AADSTS\\d{5,7}',
    'invalid_(request|client|grant|scope|target|resource)',
    'unauthorized_client|unsupported_grant_type|access_denied|temporarily_unavailable',
    'PERMISSION_DENIED|UNAUTHENTICATED',
    'E(CONNREFUSED|CONNRESET|HOSTUNREACH|NETUNREACH|NOTFOUND|NOENT|ACCES)',
  ].join('|')})\\b`,
  'g',
);

/** It watches the requests, since the libraries wrap a failure until only its text is left. */
export class TokenAgent extends EnvironmentAgent {
  /** What went wrong with the latest request. */
  trouble: string | undefined;

  /** Without a signal, each request has a deadline of its own. */
  constructor(private readonly signal?: AbortSignal) {
    super();
  }

  override async connect(
    request: http.ClientRequest,
    options: AgentConnectOpts,
  ): Promise<http.Agent> {
    const signal = this.signal ?? AbortSignal.timeout(DEADLINE);
    const { host = 'the server' } = options;
    // A request that outlived its deadline would keep the process alive.
    signal.throwIfAborted();
    signal.addEventListener('abort', () => request.destroy(new Error('out of time')));
    request.on('response', ({ statusCode = 0 }) => {
      this.trouble = statusCode < 300 ? undefined : `${host} answered HTTP ${statusCode}`;
    });
    request.on('error', (error) => {
      const cause = `the request to ${host} failed: ${systemCode(error) ?? error.name}`;
      this.trouble = error instanceof ProxyError ? error.message : cause;
    });
    // Only metadata services speak plain HTTP. A proxy would read the token, or answer with its own.
    return options.secureEndpoint ? super.connect(request, options) : http.globalAgent;
  }
}

/** Ends by the deadline. Fails with `BadCredentials`, whose message goes on from "cannot". */
export async function askForToken<T>(
  attempt: string,
  work: (agent: TokenAgent) => Promise<T>,
): Promise<T> {
  const end = new AbortController();
  setMaxListeners(0, end.signal);
  const timer = setTimeout(() => end.abort(), DEADLINE);
  const agent = new TokenAgent(end.signal);
  try {
    return await orAbort(work(agent), end.signal);
  } catch (error) {
    const late = `no answer within ${roughly(DEADLINE)}`;
    const cause = end.signal.aborted ? late : causeOf(error, agent.trouble);
    throw new KubeError('BadCredentials', sanitised(`cannot ${attempt}: ${cause}`));
  } finally {
    clearTimeout(timer);
  }
}

function causeOf(error: unknown, trouble: string | undefined): string {
  if (error instanceof KubeError) return error.message;
  const unseen = /\bnetwork_error\b/.test(messageOf(error))
    ? 'its service cannot be reached'
    : 'the credentials or the reply could not be used';
  const cause = trouble ?? unseen;
  const codes = [...new Set(messageOf(error).match(QUOTABLE))].filter((c) => !cause.includes(c));
  return codes.length > 0 ? `${cause} (${codes.slice(0, 3).join(', ')})` : cause;
}
