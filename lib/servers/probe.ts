import { connect, isIPv6 } from 'node:net';
import type { Duplex } from 'node:stream';
import pLimit from 'p-limit';
import type { NamespacedName } from '../kube/api.js';
import type { Connection } from '../kube/client.js';
import { KubeError, type KubeErrorCode, requestFailure } from '../kube/errors.js';
import { redact } from '../kube/redact.js';
import { systemCode } from '../util/errors.js';
import { SECOND } from '../util/time.js';
import { requiredNames } from '../certificates/spec.js';
import type { Probe } from '../certificates/run.js';
import { backendsOf, type Calls } from '../certificates/live/backends.js';
import { servedChain } from './handshake.js';
import { judge, type Sighting } from '../certificates/live/judge.js';

const AT_ONCE = 4;
const HANDSHAKE_TIMEOUT = 10 * SECOND;
/** A timeout or a broken connection is not among them: here it is most likely one node's. */
const ENDS_THE_VISIT: readonly KubeErrorCode[] = ['Cancelled', 'Unauthorized', 'BadCredentials'];

/** Shakes hands for one cluster, a few at a time. Rejects only with a failure of the whole cluster. */
export interface Prober {
  /** Dialled from here, under this server name. */
  at(address: { readonly host: string; readonly port: number }, name: string): Promise<Sighting>;
  /** Every ready pod, through the API server. */
  behind(service: NamespacedName, calls: Calls): Promise<Sighting[]>;
}

/** `grant` says how to get a right that is missing. */
export function proberFor(connection: Connection, grant: string): Prober {
  const inTurn = pLimit(AT_ONCE);

  function look(
    who: string,
    name: string,
    open: () => Duplex | Promise<Duplex>,
  ): Promise<Sighting> {
    return inTurn(async (): Promise<Sighting> => {
      try {
        return {
          kind: 'chain',
          who,
          name,
          chain: await servedChain(await open(), name, HANDSHAKE_TIMEOUT),
        };
      } catch (error) {
        if (error instanceof KubeError && ENDS_THE_VISIT.includes(error.code)) throw error;
        return { kind: 'failure', who, cause: explain(error, grant) };
      }
    });
  }

  return {
    at: ({ host, port }, name) =>
      look(`${isIPv6(host) ? `[${host}]` : host}:${port}`, name, () => connect(port, host)),
    async behind(service, calls) {
      const { namespace, name } = service;
      const backends = await backendsOf(connection, service, calls).catch(requestFailure);
      if (backends instanceof KubeError)
        return [
          { kind: 'failure', who: `Service ${namespace}/${name}`, cause: explain(backends, grant) },
        ];
      if ('none' in backends)
        return [{ kind: 'nobody', why: backends.none, elsewhere: backends.elsewhere }];
      return Promise.all(
        backends.found.map(({ pod, port }) =>
          look(`pod ${namespace}/${pod.name}:${port}`, `${name}.${namespace}.svc`, () =>
            connection.portForward(pod, port),
          ),
        ),
      );
    },
  };
}

/** Shakes hands with every ready pod, or every configured address, and judges what they present. */
export function probeThrough(connection: Connection): Probe {
  const prober = proberFor(connection, 'apply what `certrotor manifests --live` prints');
  return async (question) => {
    const { spec, targets } = question;
    const [name] = requiredNames(spec);
    const calls = {
      ports: [...new Set(targets.flatMap(({ port }) => port ?? []))],
      shared: spec.services.length > 1,
    };
    const sightings =
      spec.liveAddresses.length > 0
        ? await Promise.all(spec.liveAddresses.map((each) => prober.at(each, name ?? each.host)))
        : (await Promise.all(spec.services.map((each) => prober.behind(each, calls)))).flat();
    return judge(sightings, question);
  };
}

function explain(error: unknown, grant: string): string {
  if (error instanceof KubeError && error.code === 'Forbidden') return `${error.message}; ${grant}`;
  const message = error instanceof Error ? error.message : String(error);
  // OpenSSL's own messages are stack dumps.
  const cause = message.includes('SSL routines')
    ? `the TLS handshake failed (${systemCode(error) ?? 'no code'})`
    : redact(message) || systemCode(error);
  return `${cause ?? 'the connection failed'}; check that it is up and serves TLS on that port`;
}
