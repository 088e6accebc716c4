// Reads what there is to know of each server in one cluster.

import type { NamespacedName } from '../../../kube/api.js';
import type { Connection } from '../../../kube/client.js';
import { memoize } from '../../../util/memo.js';
import { proberFor } from '../../../servers/probe.js';
import { type FoundServer, portOf } from '../../../servers/server.js';
import { readCertificate } from './cert-manager.js';
import { type Answers, type Details, markedObjects, type Observation } from './observation.js';
import { readRoute } from '../../../servers/route.js';
import { lookAtSecret, readLeniently } from './secret.js';

export interface LiveOptions {
  /** Whoever can write to a cluster chooses a URL's host, so each needs the user's consent. */
  readonly mayDial: (host: string) => boolean;
}

function byUrl(isDialled: boolean): Pick<Observation, 'sight' | 'unseen'> {
  const hint = isDialled ? '' : ', which is contacted only with --live --dial HOST';
  return { sight: { kind: 'none', why: `it is called by a URL${hint}` }, unseen: [] };
}

/** Rejects only with a failure of the whole cluster. */
export function observerFor(
  api: Connection,
  details: ReadonlyMap<string, Details>,
  live: LiveOptions | undefined,
): (server: FoundServer) => Promise<Observation> {
  const readerOf = memoize(Infinity, (namespace) => readLeniently(api, namespace));
  const prober = proberFor(api, 'grant that, or leave out --live');

  // An empty host would be dialled as this machine.
  const mayDial = ({ callers }: FoundServer): boolean =>
    callers.some(({ host }) => host !== '' && live?.mayDial(host));

  /** Each port may have a certificate of its own. */
  async function ask(server: FoundServer): Promise<Answers[]> {
    const { service, callers } = server;
    const host = callers[0]?.host ?? '';
    if (!live || !(service ?? mayDial(server))) return [];
    const each = [...new Set(callers.map(portOf))].map(async (port) => ({
      callers: callers.filter((caller) => portOf(caller) === port),
      sightings: service
        ? await prober.behind(service, { ports: [port], shared: false })
        : [await prober.at({ host, port }, host)],
    }));
    return Promise.all(each);
  }

  async function behind(
    server: FoundServer,
    service: NamespacedName,
  ): Promise<Omit<Observation, 'server' | 'details' | 'answers'>> {
    const reader = readerOf(service.namespace);
    const [look, { refusal, ...route }] = await Promise.all([
      lookAtSecret(reader, service, server.callers),
      readRoute(api, service),
    ]);
    // What the pods mount matters only in choosing among Secrets that can be read.
    const refusals = [...reader.refusals].filter(([what]) => look.secret ?? what === 'Service');
    if (refusal) refusals.push(['endpoints', refusal]);
    const unseen = refusals.sort().map(([what, why]) => `its ${what}: ${why}`);
    return { ...look, ...route, unseen };
  }

  return async (server) => {
    const { service } = server;
    const found = service ? await behind(server, service) : byUrl(mayDial(server));
    const known = { ...found, server, details };
    if (found.sight.kind === 'no-service') return { ...known, answers: [] };
    const [certificate, answers] = await Promise.all([
      readCertificate(api, markedObjects(known)),
      ask(server),
    ]);
    return { ...known, certificate, answers };
  };
}
