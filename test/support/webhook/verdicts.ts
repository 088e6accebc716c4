import { expect, type TestContext } from 'vitest';
import { encode } from '../cluster/client.js';
import type { ControlPlane } from '../cluster/control-plane.js';
import { confinedUser } from '../cluster/rbac.js';
import { createEstate } from '../discovery.js';
import { createOperator, type Outcome } from '../operator.js';
import { makeCa, makeLeaf, type PairOptions } from '../pki.js';
import { tlsData } from './product-shapes.js';
import { runReplicas, untilAllInForce } from './replicas.js';

export interface StageOptions {
  readonly ca?: PairOptions;
  readonly leaf?: PairOptions;
  readonly count?: number;
  /** Added to its entry in certrotor.yaml. */
  readonly settings?: object;
  readonly mounts?: { secretName: string }[];
}

/** `State Reason` of the result with this name. */
export function verdictIn({ results }: Pick<Outcome, 'results'>, name: string): string {
  const found = results.find((result) => result.name === name);
  return found ? `${found.state} ${found.reason}` : 'no result';
}

/**
 * A working webhook, and three who look at it: one who lists it and one who has it discovered, each
 * with the rights that `manifests` prints, and one who scans with the latter's, which reach no Secret.
 */
export async function stage(
  plane: ControlPlane,
  onTestFinished: TestContext['onTestFinished'],
  options: StageOptions = {},
) {
  const { admin } = plane;
  const monitor = await createEstate(plane, onTestFinished, {});
  const { namespace, base } = await monitor.tenant('shop');
  const ca = await makeCa(options.ca);
  const issue = (more: PairOptions = {}) =>
    makeLeaf(ca, { names: [`hook.${namespace}.svc`], ...more });
  const leaf = await issue(options.leaf);
  await admin.create(`${base}/secrets`, {
    metadata: { name: 'tls' },
    stringData: { ...tlsData(leaf), 'ca.crt': ca.cert, 'ca.key': ca.key },
  });
  const server = await runReplicas(plane, namespace, {
    caBundle: ca.cert,
    count: options.count,
    mounts: options.mounts,
  });
  onTestFinished(server.stop);

  const { user, access, grant } = await confinedUser(plane, namespace, { watch: true });
  const certificate = {
    name: 'shop',
    secret: `${namespace}/tls`,
    service: `${namespace}/hook`,
    ...options.settings,
  };
  const cli = await createOperator(
    plane.folder,
    { main: access },
    { certificates: [certificate] },
    grant,
  );

  return {
    ...server,
    ca,
    leaf,
    issue,
    cli,
    user,
    monitor,
    certificate,
    id: `${namespace}/hook`,
    setBundle: (pem: string) => server.set('clientConfig/caBundle', encode(pem)),
    setSecret: (stringData: object) => admin.merge(`${base}/secrets/tls`, { stringData }),

    /** What the API server answers, and then what each command says. The reconcile comes last. */
    async verdicts(id = `${namespace}/hook`) {
      await untilAllInForce(plane);
      const truth = await server.admissions();
      return {
        calls: ['admitted', 'not called'].includes(truth) ? truth : 'fail',
        scan: verdictIn(await monitor.cli.run('scan'), id),
        discovery: verdictIn(await monitor.cli.run('reconcile'), id),
        status: verdictIn(await cli.run('status'), 'shop'),
        reconcile: verdictIn(await cli.run('reconcile'), 'shop'),
      };
    },

    /** The requests of the listed one's user during `work`, as `VERB PATH`. */
    async requestsDuring(work: () => Promise<unknown>): Promise<string[]> {
      const before = (await plane.requests(user)).length;
      await work();
      return (await plane.requests(user)).slice(before).map(({ verb, uri }) => `${verb} ${uri}`);
    },
  };
}

/** The same state from all four, whatever their reasons. */
export function allSay(state: string, calls: string) {
  const said = expect.stringMatching(`^${state}`);
  return { calls, scan: said, discovery: said, status: said, reconcile: said };
}
