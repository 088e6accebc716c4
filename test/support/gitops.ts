// Plays Flux and Argo CD. Their applies are real; what they decide to apply follows their source.
import { mkdtemp, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { parse, parseAllDocuments, stringify } from 'yaml';
import { type Client, encode, type Json } from './cluster/client.js';
import type { Install } from './webhook/install.js';
import type { TargetKind } from './webhook/targets.js';

export interface Manifest {
  readonly path: string;
  readonly body: Json;
}

const TYPES: Record<TargetKind, [string, string]> = {
  validating: ['admissionregistration.k8s.io/v1', 'ValidatingWebhookConfiguration'],
  mutating: ['admissionregistration.k8s.io/v1', 'MutatingWebhookConfiguration'],
  crd: ['apiextensions.k8s.io/v1', 'CustomResourceDefinition'],
  apiservice: ['apiregistration.k8s.io/v1', 'APIService'],
};

export const TOOLS = {
  flux: {
    manager: 'kustomize-controller',
    labels: {
      'kustomize.toolkit.fluxcd.io/name': 'apps',
      'kustomize.toolkit.fluxcd.io/namespace': 'flux-system',
    },
  },
  helmRelease: {
    manager: 'helm-controller',
    labels: {
      'helm.toolkit.fluxcd.io/name': 'shop',
      'helm.toolkit.fluxcd.io/namespace': 'flux-system',
    },
  },
  argo: {
    manager: 'argocd-controller',
    annotations: { 'argocd.argoproj.io/tracking-id': 'shop:group/Kind:shop/name' },
  },
};
export type Tool = { manager: string; labels?: object; annotations?: object };

export function applyAs(admin: Client, { manager }: Tool, { path, body }: Manifest, query = '') {
  return admin.apply(path, `${manager}&force=true${query}`, body);
}

/** The shop's targets and perhaps its Secret, as they would be in Git. From now on the tool alone manages them. */
export async function moveToGit(
  admin: Client,
  shop: Install,
  tool: Tool,
  { targets = ['validating'] as readonly TargetKind[], secret = false } = {},
): Promise<Manifest[]> {
  const { labels, annotations } = tool;
  const manifests: Manifest[] = targets.map((each) => {
    const { path, manifest } = shop.target(each);
    const [apiVersion, kind] = TYPES[each];
    const metadata = { ...manifest.metadata, labels, annotations };
    return { path, body: JSON.parse(JSON.stringify({ apiVersion, kind, ...manifest, metadata })) };
  });
  if (secret) {
    const entries = Object.entries(await shop.data()).map(([key, text]) => [key, encode(text)]);
    const metadata = { namespace: shop.namespace, name: 'tls', labels, annotations };
    const body = { apiVersion: 'v1', kind: 'Secret', metadata, data: Object.fromEntries(entries) };
    manifests.push({ path: shop.secretPath, body: JSON.parse(JSON.stringify(body)) });
  }
  for (const manifest of manifests) {
    const { managedFields } = (await applyAs(admin, tool, manifest)).metadata;
    const value = managedFields.filter(({ manager }: Json) => manager !== 'test');
    await admin.patch(manifest.path, [{ op: 'replace', path: '/metadata/managedFields', value }]);
  }
  return manifests;
}

export function withoutCertificates({ path, body }: Manifest): Manifest {
  const text = JSON.stringify(body, (key, value) =>
    ['caBundle', 'data'].includes(key) ? undefined : value,
  );
  return { path, body: JSON.parse(text) };
}

/** Flux applies only an object that a dry run shows to differ, and none that it is told to skip. */
export async function syncFlux(admin: Client, all: readonly Manifest[], tool: Tool = TOOLS.flux) {
  const content = ({ metadata: { labels, annotations }, ...rest }: Json) => ({
    ...rest,
    metadata: { labels, annotations },
  });
  for (const manifest of all) {
    const policy = manifest.body.metadata.annotations?.['kustomize.toolkit.fluxcd.io/ssa'];
    const live = await admin.get(manifest.path);
    const isDisabled =
      live.metadata.annotations?.['kustomize.toolkit.fluxcd.io/reconcile'] === 'disabled';
    if (policy === 'IfNotPresent' || isDisabled) continue;
    const wanted = await applyAs(admin, tool, manifest, '&dryRun=All');
    if (!isDeepStrictEqual(content(wanted), content(live))) await applyAs(admin, tool, manifest);
  }
}

/** Through real kustomize. */
export async function patched(
  kustomize: (folder: string) => Promise<string>,
  parent: string,
  all: readonly Manifest[],
  patches: object[],
): Promise<Manifest[]> {
  const folder = await mkdtemp(join(parent, 'git-'));
  await writeFile(join(folder, 'all.yaml'), all.map(({ body }) => stringify(body)).join('---\n'));
  await writeFile(
    join(folder, 'kustomization.yaml'),
    stringify({ resources: ['all.yaml'], patches }),
  );
  const built = parseAllDocuments(await kustomize(folder)).map((each) => each.toJS());
  return all.map(({ path, body }) => ({
    path,
    body: built.find(({ kind }) => kind === body.kind),
  }));
}

/** What a sync applies where it is told to leave these pointers as the cluster has them. */
export async function respecting(
  admin: Client,
  { path, body }: Manifest,
  pointers: readonly string[],
): Promise<Manifest> {
  const [live, wanted] = [await admin.get(path), structuredClone(body)];
  for (const pointer of pointers) {
    const keys = pointer.split('/').slice(1);
    const parentIn = (object: Json) => keys.slice(0, -1).reduce((node, key) => node[key], object);
    parentIn(wanted)[keys.at(-1)!] = parentIn(live)[keys.at(-1)!];
  }
  return { path, body: wanted };
}

/** The commands and the YAML of certrotor's advice, in its order. */
export function stepsIn(advice: string): ({ command: string } | { spec: Json })[] {
  return advice
    .split(/^\S.*$/m)
    .map((block) => block.replace(/^ {2}/gm, '').trim())
    .filter(Boolean)
    .flatMap((block) =>
      block.startsWith('kubectl')
        ? block.split('\n').map((command) => ({ command }))
        : parse(`${block}\n`),
    );
}
