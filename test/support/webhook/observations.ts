// What a look at a server would have found, made without a cluster.
import { reportOn, type ScanResult, type ScanSetting } from '../../../lib/inspect/scan.js';
import type { Metadata } from '../../../lib/kube/resources/metadata.js';
import type { Bundle } from '../../../lib/pki/bundle.js';
import { readCertificates } from '../../../lib/pki/certificate.js';
import { type Caller, callersOf } from '../../../lib/servers/caller.js';
import { type CallerKind, callerObject, type ClientConfig } from '../../../lib/servers/kinds.js';
import type { CaKeyPlace, ServingSecret } from '../../../lib/servers/locate-secret.js';
import { ownerOf } from '../../../lib/servers/owner.js';
import type { ProbedEndpoint, Served } from '../../../lib/servers/probe.js';
import type { Keeper } from '../../../lib/servers/renewal.js';
import type { Server } from '../../../lib/servers/server.js';
import { encode } from '../cluster/client.js';
import { DAY, makeCa, makeLeaf, type Pair, type PairOptions } from '../pki.js';

export const HOST = 'hook.shop.svc';
export const SERVICE = { namespace: 'shop', name: 'hook' };
export const UNASKED: Served = { by: 'nothing', reason: 'Forbidden', why: 'no pod may be asked' };

/** `pem` is the caBundle. Without a URL it calls `SERVICE`. */
export interface Entry extends Partial<ClientConfig> {
  readonly pem?: string;
  readonly kind?: CallerKind;
  readonly metadata?: Partial<Metadata> | undefined;
}

const metadataOf = (name: string, more?: Partial<Metadata>) => ({
  name,
  resourceVersion: '1',
  ...more,
});

/** Each entry is an object of its own, named `c0`, `c1` and so on. */
export function callersFrom(...entries: Entry[]): Caller[] {
  return entries.flatMap(
    ({ pem = '', kind = 'ValidatingWebhookConfiguration', metadata, ...field }, n) => {
      const service = field.url ? undefined : SERVICE;
      const client = { path: '', service, caBundle: encode(pem), ...field };
      return callersOf(callerObject(kind, metadataOf(`c${n}`, metadata), [client]));
    },
  );
}

export const chainFrom = (...pairs: Pair[]): Bundle =>
  pairs.flatMap(({ cert }) => readCertificates(cert));

/** A pod that the API server reaches. A chain is what a handshake showed. */
export function podServing(
  name: string,
  what: Bundle | Served,
  more: Partial<ProbedEndpoint> = {},
): ProbedEndpoint {
  const served: Served = 'by' in what ? what : { by: 'handshake', chain: what };
  const at = { namespace: 'shop', name };
  return { name, at, pod: undefined, port: 9443, served, arrival: { kind: 'arrived' }, ...more };
}

export function secretWith(chain: Bundle): ServingSecret {
  const at = { namespace: 'shop', name: 'tls' };
  return { kind: 'found', at, chain, keyEntry: 'tls.key', writtenAt: 0, isLikely: true };
}

/** `SERVICE`, with one port and no Secret. */
export function serverWith(
  callers: readonly Caller[],
  endpoints: readonly ProbedEndpoint[],
  more: Partial<Server> = {},
): Server {
  const active = callers.filter(({ notCalled }) => !notCalled);
  const ports = [{ leadsTo: 'endpoints', callers: active, endpoints }] as const;
  return {
    id: 'shop/hook',
    service: SERVICE,
    callers,
    route: { kind: 'ports', ports, isStarting: false },
    secret: { kind: 'none', why: 'no Secret holds its certificate' },
    probing: 'always',
    ...more,
  };
}

export interface Sketch {
  readonly ca?: PairOptions;
  readonly leaf?: PairOptions;
  readonly entry?: Entry;
  readonly target?: Partial<Metadata>;
  /** `false`: it may not be read, and the pod may not be asked. */
  readonly secret?: Partial<Metadata> | false;
  readonly caKey?: CaKeyPlace;
  readonly hasRecord?: boolean;
  readonly keeper?: Partial<Keeper>;
}

/** One fail-closed webhook for pods, its pod and its Secret. */
export async function sketched(sketch: Sketch = {}): Promise<Server & { keeper: Keeper }> {
  const { target, secret: marks, caKey = { at: 'nowhere' }, hasRecord = false } = sketch;
  const ca = await makeCa(sketch.ca);
  const chain = chainFrom(await makeLeaf(ca, { names: [HOST], ...sketch.leaf }));
  const rules = [{ operations: ['CREATE'], apiGroups: [''], resources: ['pods'] }];
  const webhook = { webhook: 'pods', admission: { rules }, metadata: target };
  const callers = callersFrom({ pem: ca.cert, ...webhook, ...sketch.entry });

  const isSeen = marks !== false;
  const server = isSeen
    ? serverWith(callers, [podServing('a', chain)], { secret: secretWith(chain) })
    : serverWith(callers, [podServing('a', UNASKED)], {
        secret: { kind: 'unseen', why: 'it is forbidden' },
      });
  const secret = isSeen
    ? { object: 'the Secret shop/tls', metadata: metadataOf('tls', marks), caKey, hasRecord }
    : undefined;
  const clues = { callers, chain: isSeen ? chain : [], secret };
  const keeper = { owner: ownerOf(clues), isAbsent: false, clues, certificate: undefined };
  return { ...server, keeper: { ...keeper, ...sketch.keeper } };
}

export async function scanned(sketch: Sketch = {}, setting: Partial<ScanSetting> = {}) {
  const server = await sketched(sketch);
  const report = reportOn(server, [], {
    now: Date.now(),
    within: 30 * DAY,
    isComplete: true,
    ...setting,
  });
  const { notBefore, notAfter } = report.server.first ?? {};
  const about = { cluster: 'prod', kind: 'Certificate', name: server.id, actions: [] } as const;
  return { ...about, ...report, notBefore, notAfter } satisfies ScanResult;
}
