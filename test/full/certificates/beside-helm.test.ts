import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import { createHelm } from '../../support/programs/helm.js';
import { reconcilePastEveryWait } from '../../support/runs.js';
import { type Scenario, useCluster } from '../../support/scenario.js';
import { admissionChecks } from '../../support/webhook/callers.js';

const { plane, admin, test } = await useCluster();
const { expectAdmitted, expectOldAndNewPodAdmitted } = admissionChecks(admin);
const helm = await createHelm(plane);

/** With `ownCa` it renders a new CA and pair each time. Without, it ships its Secret empty. */
const TEMPLATE = `
{{- $ca := dict }}
{{- if .Values.ownCa }}{{ $ca = genCA "chart-ca" 3650 }}{{ end }}
apiVersion: v1
kind: Secret
metadata:
  name: tls
{{- if .Values.ownCa }}
{{- $host := printf "webhook.%s.svc" .Release.Namespace }}
{{- $leaf := genSignedCert $host nil (list $host) 365 $ca }}
data:
  ca.crt: {{ b64enc $ca.Cert }}
  tls.crt: {{ b64enc $leaf.Cert }}
  tls.key: {{ b64enc $leaf.Key }}
{{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: webhook
spec:
  selector: { app: webhook }
  ports:
    - { port: {{ int .Values.webhook.clientConfig.service.port }}, targetPort: https }
---
{{- $webhook := .Values.webhook }}
{{- if .Values.ownCa }}{{ $_ := set $webhook.clientConfig "caBundle" (b64enc $ca.Cert) }}{{ end }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ .Release.Namespace }}
webhooks:
  - {{ toJson $webhook }}
`;

const chart = join(plane.folder, 'shop-chart');
await mkdir(join(chart, 'templates'), { recursive: true });
await writeFile(join(chart, 'Chart.yaml'), 'apiVersion: v2\nname: shop\nversion: 1.0.0\n');
await writeFile(join(chart, 'templates', 'shop.yaml'), TEMPLATE);

const BARE = { secret: 'absent', targets: ['validating'] } as const;

/** Leaves the scenario only its namespace and pod, so that the rest can come from the chart. */
async function releaseFor({ shop }: Scenario, ownCa: boolean) {
  const { path, manifest } = shop.target('validating');
  await admin.delete(path);
  await admin.delete(shop.servicePath);
  const namespace = `--namespace ${shop.namespace}`;
  const values = { ownCa, webhook: manifest.webhooks[0] };
  return {
    async install() {
      await helm.run(`install shop ${chart} ${namespace}`, values);
      await plane.network.sync(shop.namespace);
    },
    upgrade: () => helm.run(`upgrade shop ${chart} ${namespace}`, values),
    uninstall: () => helm.run(`uninstall shop ${namespace}`),
  };
}

const CHANGES = {
  async 'replaced its CA'({ cli }: Scenario) {
    await cli.succeed('rotate shop --ca');
    await cli.settle();
  },
  async 'repaired its caBundle'({ shop, cli }: Scenario) {
    await shop.setBundles('');
    await cli.succeed('reconcile');
  },
};

test.concurrent.for(Object.entries(CHANGES))(
  'a chart that renders its own CA upgrades after certrotor has %s',
  async ([, change], { scenario }) => {
    const given = await scenario(BARE);
    const { shop, cli } = given;
    const release = await releaseFor(given, true);
    await release.install();
    await shop.pod.restart();
    await cli.succeed('reconcile');
    await change(given);
    await expectOldAndNewPodAdmitted(shop);

    await release.upgrade();

    const { cert } = await shop.stored();
    expect(cert).not.toBe(shop.pod.serving());
    await cli.settle();
    await expectOldAndNewPodAdmitted(shop);
    expect((await shop.stored()).cert).toBe(cert);
  },
);

test.concurrent(
  'an upgrade of a chart that ships its Secret empty keeps what certrotor wrote',
  async ({ scenario }) => {
    const given = await scenario(BARE);
    const { shop, cli, observe } = given;
    const release = await releaseFor(given, false);
    await release.install();
    await cli.succeed('reconcile');
    await shop.pod.restart();
    await cli.succeed('reconcile');

    await release.upgrade();

    expect((await observe(() => cli.succeed('reconcile'))).written).toEqual([]);
    await expectOldAndNewPodAdmitted(shop);
  },
);

test.concurrent.for([
  ['renders its own CA', true],
  ['ships its Secret empty', false],
] as const)(
  'a chart that %s installs again after an uninstall and a reconcile',
  async ([, ownCa], { scenario }) => {
    const given = await scenario(BARE);
    const { shop, cli } = given;
    const release = await releaseFor(given, ownCa);
    await release.install();
    await cli.succeed('reconcile');
    await release.uninstall();
    const { result } = await reconcilePastEveryWait(cli);

    await release.install();

    expect(result).toMatchObject({ state: 'Skipped', reason: 'NotInstalled' });
    await cli.settle();
    await shop.pod.restart();
    await expectAdmitted(shop);
  },
);

test.concurrent(
  'a chart installs into a namespace that was reconciled before it',
  async ({ scenario }) => {
    const given = await scenario(BARE);
    const { shop, cli } = given;
    const release = await releaseFor(given, false);
    const { result } = await cli.succeed('reconcile');

    await release.install();

    expect(result).toMatchObject({ state: 'Skipped', reason: 'NotInstalled' });
    expect((await cli.succeed('reconcile')).result?.reason).toBe('Starting');
    await shop.pod.restart();
    await expectAdmitted(shop);
    expect((await cli.succeed('status')).result?.state).toBe('Healthy');
  },
);
