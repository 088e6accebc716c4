import { afterAll, test as base } from 'vitest';
import { isWrite } from './cluster/audit.js';
import type { Access } from './cluster/client.js';
import { type ControlPlane, startControlPlane } from './cluster/control-plane.js';
import { type Faults, startProxy } from './cluster/proxy.js';
import { confinedUser } from './cluster/rbac.js';
import { eventually } from './eventually.js';
import { createOperator } from './operator.js';
import { trusts } from './pki.js';
import { MUTATING, VALIDATING } from './webhook/callers.js';
import { install, type Install, type InstallOptions } from './webhook/install.js';
import { CRDS } from './webhook/targets.js';

export interface ScenarioOptions extends InstallOptions {
  /** Added to the certificate's entry in certrotor.yaml. */
  readonly settings?: object;
  /** A proxy to go through. The scenario's own user replaces the all-powerful `plane.product`. */
  readonly access?: Access;
}

let shared: Promise<ControlPlane> | undefined;

/**
 * As `useCluster`, with a control plane that this worker's other files use before and after. It is
 * for tests that neither see nor leave anything outside their own scenario.
 */
export async function useSharedCluster() {
  const plane = await (shared ??= startControlPlane());
  // Every run reads these, whoever made them.
  afterAll(async () => {
    await Promise.all([VALIDATING, MUTATING, CRDS].map(plane.admin.delete));
    await eventually(
      'the CRDs are gone',
      async () => (await plane.admin.get(CRDS)).items.length === 0,
    );
  });
  return withFixtures(plane);
}

/**
 * A control plane for one test file, and a `test` whose fixtures are removed when it ends.
 * Each scenario has its own namespace and user, so a file's tests can run concurrently.
 * The user has only what `certrotor manifests --watch` grants for the scenario's configuration.
 */
export async function useCluster(start: () => Promise<ControlPlane> = startControlPlane) {
  const plane = await start();
  afterAll(() => plane.stop());
  return withFixtures(plane);
}

function withFixtures(plane: ControlPlane) {
  const test = base.extend<{
    scenario: (options?: ScenarioOptions) => ReturnType<typeof createScenario>;
    proxy: (faults: Faults) => Promise<Access>;
  }>({
    async scenario({ onTestFinished }, use) {
      await use(async (options = {}) => {
        const scenario = await createScenario(plane, options);
        onTestFinished(scenario.shop.remove);
        return scenario;
      });
    },
    async proxy({ onTestFinished }, use) {
      await use(async (faults) => {
        const { access, stop } = await startProxy(plane, faults);
        onTestFinished(stop);
        return access;
      });
    },
  });
  return { plane, admin: plane.admin, test };
}

export type Scenario = Awaited<ReturnType<typeof createScenario>>;

async function createScenario(plane: ControlPlane, options: ScenarioOptions) {
  const shop = await install(plane, options);
  const { access: via } = options;
  const token = via?.credentials === plane.product.credentials;
  const {
    user,
    access: own,
    grant,
  } = await confinedUser(plane, shop.namespace, { token, watch: true });
  const access = via && token ? { ...via, credentials: own.credentials } : (via ?? own);
  const fleet = (settings?: object) => ({ certificates: [{ ...shop.certificate, ...settings }] });
  const cli = await createOperator(plane.folder, { main: access }, fleet(options.settings), grant);

  /** Every write that the API server received from the CLI during `work`, Events included. */
  async function writesDuring(work: () => Promise<unknown>): Promise<string[]> {
    const before = (await plane.requests(user)).length;
    await work();
    const requests = (await plane.requests(user)).slice(before);
    if (requests.length === 0) throw new Error('The audit log shows no request from the CLI');
    return requests.filter(isWrite).map(({ verb, uri }) => `${verb} ${uri}`);
  }

  return {
    shop,
    cli,
    user,
    configure: (settings: object) => cli.configure(fleet(settings)),
    writesDuring,
    /** What `work` gave, and the path of each write that it made to anything but an Event. */
    async observe<T>(work: () => Promise<T>): Promise<{ outcome: T; written: string[] }> {
      let outcome!: T;
      const writes = await writesDuring(async () => (outcome = await work()));
      const paths = writes.map((write) => write.split(/[ ?]/)[1]);
      return { outcome, written: paths.filter((path) => !path.endsWith('/events')) };
    },
  };
}

/** The invariant: whether every target trusts each of these leaves. */
export async function trustedEverywhere(shop: Install, ...leaves: string[]): Promise<boolean> {
  return (await shop.bundles()).every((bundle) => leaves.every((leaf) => trusts(bundle, leaf)));
}

/** Throws unless the API server accepts a new pod, which serves what the Secret holds now. */
export async function expectNewPodToWork(shop: Install): Promise<void> {
  await shop.pod.restart();
  if (shop.pod.serving() !== (await shop.stored()).cert)
    throw new Error('The pod cannot load the Secret');
  await shop.untilWorking();
}
