import { randomUUID } from 'node:crypto';
import { basename } from 'node:path';
import { contextCredentials } from '../../kube/auth/context.js';
import type { Credentials, Environment } from '../../kube/auth/credentials.js';
import type { Kubeconfig } from '../../kube/auth/kubeconfig.js';
import { KubeError } from '../../kube/errors.js';
import { shownPath } from '../../kube/redact.js';
import { runCommand } from '../../util/command.js';
import { UsageError } from '../../util/errors.js';
import { createCache, oncePer } from '../../util/memo.js';
import { MAX_FILE_BYTES } from '../../util/text.js';
import { MINUTE, SECOND, systemClock } from '../../util/time.js';
import { digest } from '../../util/values.js';
import { allowedCredentials, parseStored } from '../allow.js';
import type { Listing } from '../cluster.js';
import type { ExecSource } from '../settings.js';
import { listContexts, noContext, unmatchedGlobs } from './contexts.js';
import type { SourceProvider } from './source.js';

/** A cluster that refuses every token must not cost a run for each request. */
const MIN_AGE = MINUTE;
const FAILURE_LIFETIME = 20 * SECOND;

export const exec: SourceProvider<ExecSource> = {
  owner: 'the command',
  name: ({ type, command }) => `${type}:${basename(shownPath(command))}`,
  async list(source, { env, reportGap }) {
    const listings = await readerOf(source)(env, source.interval);
    unmatchedGlobs(source.contexts, outputOf(source), listings).forEach(reportGap);
    return listings;
  },
  whyEmpty: (source) => noContext(source.contexts, outputOf(source)),
  hubRights: () => [],
};

function outputOf({ command }: ExecSource): string {
  return `the output of ${shownPath(command)}`;
}

/** Runs the command, unless its last output is younger than `maxAge`. */
type Reader = (env: Environment, maxAge: number) => Promise<Listing[]>;

const readerOf = oncePer((source: ExecSource): Reader => {
  // The logins of an earlier configuration read the earlier reader's tokens, and must not be reused.
  const reader = randomUUID();
  const cache = createCache<Listing[]>({ failureLifetime: FAILURE_LIFETIME });
  /** Those of the last good output. */
  let tokens = new Map<string, string>();
  const read: Reader = (env, maxAge) => cache(() => list(env), systemClock, maxAge);

  async function list(env: Environment): Promise<Listing[]> {
    const config = await printedKubeconfig(source, env);
    const where = outputOf(source);
    const printed = new Map<string, string>();

    function withListedToken(name: string, { login, ...rest }: Credentials): Credentials {
      if (login.kind !== 'token') return { ...rest, login };
      // A later token is for this login only if it goes to the same server, under the same CA.
      const id = digest(JSON.stringify([reader, name, rest]));
      printed.set(id, login.token);
      return { ...rest, login: loginOf(id, env) };
    }

    const listings = listContexts(config, where, source, (context, name) =>
      withListedToken(
        name,
        allowedCredentials(contextCredentials(config, context), where, source.allow),
      ),
    );
    // A script that hides a failure of its own prints nothing, which must not empty the fleet.
    if (listings.length === 0) throw new KubeError('BadCredentials', exec.whyEmpty(source));
    tokens = printed;
    return listings;
  }

  // Apart from `list`, so that a cluster does not keep the whole output alive.
  function loginOf(id: string, env: Environment): Credentials['login'] {
    return {
      kind: 'listedToken',
      id,
      latest: () => tokens.get(id),
      // A failure leaves the last token in use, and is reported when the fleet is next read.
      refresh: () => Promise.allSettled([read(env, MIN_AGE)]),
    };
  }

  return read;
});

async function printedKubeconfig(source: ExecSource, env: Environment): Promise<Kubeconfig> {
  const output = await runCommand({ ...source, env, maxBytes: MAX_FILE_BYTES });
  if (typeof output !== 'string') {
    const message = `the command ${shownPath(source.command)} ${output.cause}`;
    throw output.isMissing ? new UsageError(message) : new KubeError('BadCredentials', message);
  }
  return parseStored(output, outputOf(source));
}
