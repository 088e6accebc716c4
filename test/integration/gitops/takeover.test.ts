// A tool that applies on the client's side gets none of the fields of an install that it takes over.
import { mkdtemp, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import { encode, type Json } from '../../support/cluster/client.js';
import { writeKubeconfig } from '../../support/cluster/kubeconfig.js';
import { TOOLS, withoutCertificates } from '../../support/gitops.js';
import { obtainKubectl } from '../../support/programs/kubectl.js';
import { reconcilePastEveryWait, verdictOf } from '../../support/runs.js';
import { type Scenario, useCluster } from '../../support/scenario.js';
import { admissionChecks, VALIDATING } from '../../support/webhook/callers.js';
import { DUE } from '../../support/webhook/product-shapes.js';

const { plane, admin, test } = await useCluster();
const { expectAdmitted } = admissionChecks(admin);
const kubectl = await obtainKubectl();
const kubeconfig = await writeKubeconfig(join(plane.folder, 'admin'), { main: plane.adminAccess });
const ONE = { targets: ['validating'], leaf: DUE } as const;

async function installedBy(manager: string, { shop }: Scenario) {
  const { path, manifest } = shop.target('validating');
  await admin.delete(path);
  await admin.create(`${VALIDATING}?fieldManager=${manager}`, manifest);
  const body = {
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind: 'ValidatingWebhookConfiguration',
    ...manifest,
    metadata: { ...manifest.metadata, annotations: TOOLS.argo.annotations },
  };
  return { path, body };
}

/** Argo CD's default sync is kubectl's client-side apply, under its own manager. */
async function syncArgo(body: Json): Promise<void> {
  const file = join(await mkdtemp(join(plane.folder, 'git-')), 'manifest.json');
  await writeFile(file, JSON.stringify(body));
  const manager = `--field-manager=${TOOLS.argo.manager}`;
  await kubectl(kubeconfig, 'apply', '--validate=false', manager, '-f', file);
}

test.concurrent.for(['kubectl-client-side-apply', 'helm', 'terraform'])(
  'a sync by Argo CD fails no call, where %s has installed the webhook',
  async (installer, { scenario }) => {
    const given = await scenario(ONE);
    const { shop, cli } = given;
    const { body } = await installedBy(installer, given);
    await syncArgo(body);

    expect((await cli.run('plan')).stdout).toContain('Argo CD applies');
    expect(verdictOf(await reconcilePastEveryWait(cli))).toBe('Due AppliedFromGit');

    await shop.pod.restart();
    await syncArgo(body);
    await expectAdmitted(shop);
  },
);

test.concurrent(
  'Argo CD is seen though another has written the caBundle since',
  async ({ scenario }) => {
    const given = await scenario(ONE);
    const { shop, cli } = given;
    const { body } = await installedBy('helm', given);
    body.webhooks[0].clientConfig.caBundle = encode('\n');
    await syncArgo(body);
    await shop.setBundles(shop.original.ca.cert);
    expect(verdictOf(await reconcilePastEveryWait(cli))).toBe('Due AppliedFromGit');
  },
);

test.concurrent(
  'nothing is held where the manifest in Argo CD has no caBundle',
  async ({ scenario }) => {
    const given = await scenario(ONE);
    const { shop, cli } = given;
    const { body } = withoutCertificates(await installedBy('helm', given));
    await syncArgo(body);

    await cli.settle();

    expect((await shop.stored()).cert).not.toBe(shop.original.leaf.cert);
    await shop.pod.restart();
    await syncArgo(body);
    await expectAdmitted(shop);
  },
);

test.concurrent.for(['helm', 'terraform-provider-helm_v2.17.0_x5', 'kubectl-create'])(
  'a HelmRelease applies what %s had installed',
  async (installer, { scenario }) => {
    const given = await scenario(ONE);
    const { path } = await installedBy(installer, given);
    const { manager, labels } = TOOLS.helmRelease;
    await admin.merge(`${path}?fieldManager=${manager}`, { metadata: { labels } });
    expect(verdictOf(await reconcilePastEveryWait(given.cli))).toBe('Due AppliedFromGit');
  },
);
