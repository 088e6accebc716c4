// A made-up fleet for the page. Its verdicts are the real ones, of servers that are only sketched.
import type { Cluster } from '../../lib/clusters/cluster.js';
import { reportOn } from '../../lib/inspect/scan.js';
import { forCluster, RECONCILE, toDo } from '../../lib/job/remedy.js';
import type { Result } from '../../lib/job/result.js';
import type { Server } from '../../lib/servers/server.js';
import { DAY, makeCa, makeLeaf } from './pki.js';
import {
  callersFrom,
  chainFrom,
  podServing,
  secretWith,
  serverWith,
} from './webhook/observations.js';

/** Namespace, Service, webhook, the resource that it reviews, its owner, and the days left. */
const PRODUCTS = [
  ['kueue-system', 'kueue-webhook', 'vjob.kb.io', 'jobs.batch', 'certrotor', 71],
  ['kyverno', 'kyverno-svc', 'validate.kyverno.svc-fail', 'pods.', 'certrotor', 64],
  [
    'ingress-nginx',
    'admission',
    'validate.nginx.ingress.kubernetes.io',
    'ingresses.networking.k8s.io',
    'Helm',
    200,
  ],
  [
    'keda',
    'keda-admission',
    'vscaledobject.kb.io',
    'scaledobjects.keda.sh',
    'cert-controller',
    290,
  ],
  // It ends first, and is renewed.
  ['linkerd', 'proxy-injector', 'injector.linkerd.io', 'pods.', 'cert-manager', 2],
] as const;

export type Fault = 'wiped' | 'stalePod' | 'ending' | 'unreachable';

/** `faultOf` gets the number of the cluster, from 1, and that of the product, from 0. */
export async function largeFleet(
  size: number,
  faultOf: (cluster: number, product: number) => Fault | false,
) {
  const now = Date.now();
  const ca = await makeCa();
  const leaves = await Promise.all(
    PRODUCTS.map(async ([namespace, name, , , , days]) => {
      const ending = async (end: number) =>
        chainFrom(
          await makeLeaf(ca, { names: [`${name}.${namespace}.svc`], days: [end - 300, end + 0.5] }),
        );
      return { usual: await ending(days), ending: await ending(12), expired: await ending(-2) };
    }),
  );

  function resultOf(number: number, index: number): Result {
    const [namespace, name, webhook, resource, owner] = PRODUCTS[index];
    const [cluster, id, fault] = [`prod-${number}`, `${namespace}/${name}`, faultOf(number, index)];
    const about = { cluster, kind: 'Certificate', name: id, actions: [] } as const;
    if (fault === 'unreachable')
      return {
        ...about,
        state: 'Unreachable',
        reason: 'Timeout',
        message: `${cluster}.example.com did not answer within 10s`,
      };

    const [plural, ...group] = resource.split('.');
    const rules = [
      { operations: ['CREATE', 'UPDATE'], apiGroups: [group.join('.')], resources: [plural] },
    ];
    const service = { namespace, name };
    const callers = callersFrom({
      pem: fault === 'wiped' ? '' : ca.cert,
      service,
      webhook,
      admission: { rules },
      metadata: { name: namespace },
    });
    const chain = leaves[index][fault === 'ending' ? 'ending' : 'usual'];
    const pods = [chain, fault === 'stalePod' ? leaves[index].expired : chain].map((served, n) => {
      const at = {
        namespace,
        name: `${name}-${(number * 7919 + 50_000_000).toString(36)}-${'x7k2p,m9d4q'.split(',')[n]}`,
      };
      return podServing(`pod ${namespace}/${at.name}:9443`, served, { at });
    });
    const secret = { ...secretWith(chain), at: { namespace, name: `${name}-tls` } };
    const server: Server = serverWith(callers, pods, { id, service, secret });
    const {
      calls,
      server: { first },
      ...status
    } = reportOn(server, [], { now, within: owner === 'Helm' ? 30 * DAY : 0, isComplete: true });
    const repair = `The caBundle of ValidatingWebhookConfiguration/${namespace} does not verify the certificate. ${toDo('repair it', RECONCILE)}`;
    const result: Result = {
      ...about,
      ...status,
      ...(fault === 'wiped' && { reason: 'CABundleMismatch', message: repair }),
      notAfter: first?.notAfter,
      calls: { ...calls!, owner, endsAt: owner === 'Helm' || fault ? calls!.endsAt : undefined },
    };
    return forCluster(result, { name: cluster, origin: 0 } as Cluster, {});
  }

  const numbers = Array.from({ length: size }, (_, n) => n + 1);
  return {
    results: numbers.flatMap((number) => PRODUCTS.map((_, index) => resultOf(number, index))),
    options: { now, clusters: numbers.map((number) => `prod-${number}`) },
  };
}

/** The fleet of docs/status.png, which has 200 clusters. */
export const mixedFaults = (cluster: number, product: number): Fault | false =>
  ([77, 154].includes(cluster) && 'unreachable') ||
  (product === 1 && cluster % 3 === 2 && 'wiped') ||
  (product === 2 && cluster % 40 === 3 && 'ending');
