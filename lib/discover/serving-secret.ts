// From a Service to the Secret that its pods serve.

import type { KubeApi } from '../kube/api.js';
import { type Metadata, metadataOnly } from '../kube/metadata.js';
import { type Secret, SECRETS, secretText } from '../kube/secrets.js';
import type { Bundle } from '../pki/bundle.js';
import { type NamespacedName, RECORD_SUFFIX } from '../rotation/policy.js';
import { awaitedKeys, type Evidence, examine, type KeyNames, weight } from './evidence.js';
import { type Mount, mountsOf, PODS, SERVICES, WORKLOADS } from './mounts.js';

const MAX_SEARCHED = 50;

export interface Server {
  readonly service: NamespacedName;
  readonly hosts: readonly string[];
  readonly trust: Bundle;
}

export interface Serving {
  readonly name: string;
  readonly secret: Secret | undefined;
  readonly keys: KeyNames;
  readonly chain: Bundle;
  readonly basis: string;
  /** Why it would be rash to write there. */
  readonly doubt?: string | undefined;
  /** The workloads that mount it, as `restart` names them. */
  readonly users: readonly { readonly id: string; readonly frozen: boolean }[];
  readonly frozen: boolean;
}

interface Candidate {
  readonly name: string;
  readonly secret: Secret | undefined;
  readonly data: Record<string, string>;
  readonly evidence: Evidence | undefined;
}

interface Template {
  readonly id: string;
  readonly labels: Record<string, string>;
  readonly mounts: Mount[];
}

/** The Secret, or why there is no telling. */
export async function findServing(api: KubeApi, server: Server): Promise<Serving | string> {
  const { namespace } = server.service;
  const service = await api.get(SERVICES, server.service);
  if (!service) return 'the Service does not exist';
  const templates = await listTemplates(api, namespace);
  const mounts = await mountsBehind(api, namespace, service.spec.selector, templates);
  const mountedNames = [...new Set(mounts.map(({ secret }) => secret))].sort();
  const mounted = await read(api, server, mountedNames);
  const mountsFor = (name: string): Mount[] => mounts.filter(({ secret }) => secret === name);

  function choose(among: Candidate[], basis: string, doubt?: string): Serving | string {
    const [only, ...rivals] = among;
    if (!only || rivals.length > 0)
      return `these Secrets fit equally well: ${among.map(({ name }) => name).join(', ')}`;
    const { name, secret, data, evidence } = only;
    const users = templates.flatMap(({ id, mounts }) => {
      const own = mounts.filter((mount) => mount.secret === name);
      return own.length > 0 ? [{ id, frozen: own.some(({ frozen }) => frozen) }] : [];
    });
    const keys = evidence?.keys ?? awaitedKeys(data, mountsFor(name)) ?? {};
    const frozen = mountsFor(name).some((mount) => mount.frozen);
    return { name, secret, keys, chain: evidence?.chain ?? [], basis, doubt, users, frozen };
  }

  const named = best(mounted.filter(({ evidence }) => evidence?.named));
  if (named.length > 0)
    return choose(named, "The pods mount it, and its certificate has the Service's name.");

  const isTrusting = server.trust.length > 0;
  const empty = mounted.filter(({ name, data }) => awaitedKeys(data, mountsFor(name)));
  const emptyBasis = 'The pods mount it for TLS, and it is empty or not made yet.';
  if (empty.length > 0 && !isTrusting) return choose(empty, emptyBasis);

  const others = (await likelyNames(api, namespace)).filter((name) => !mountedNames.includes(name));
  const searched = await read(api, server, others.slice(0, MAX_SEARCHED));
  const loose = best(searched.filter(({ evidence }) => evidence?.named));
  const looseBasis = "No pod of the Service mounts it, but its certificate has the Service's name.";
  if (loose[0]?.evidence?.trusted) return choose(loose, looseBasis);

  const misnamed = best(mounted);
  if (misnamed.length > 0) {
    const basis = 'The pods mount it, and the caBundle trusts it.';
    return choose(misnamed, basis, "its certificate lacks the Service's name");
  }
  if (empty.length > 0)
    return choose(empty, emptyBasis, 'the caBundle holds a CA, so the pods may serve another');
  if (loose.length > 0) return choose(loose, looseBasis, 'no caBundle trusts its certificate');
  const where = others.length > MAX_SEARCHED ? `the first ${MAX_SEARCHED} in` : 'the rest of';
  return `no Secret holds its certificate, among those mounted or ${where} the namespace; the server may make its own`;
}

function best(candidates: readonly Candidate[]): Candidate[] {
  const score = ({ evidence }: Candidate): number => (evidence ? weight(evidence) : 0);
  const top = Math.max(1, ...candidates.map(score));
  return candidates.filter((candidate) => score(candidate) === top);
}

function read(api: KubeApi, server: Server, names: readonly string[]): Promise<Candidate[]> {
  return Promise.all(
    names.map(async (name) => {
      const secret = await api.get(SECRETS, { namespace: server.service.namespace, name });
      const data = secret ? secretText(secret) : {};
      return { name, secret, data, evidence: examine(data, server.hosts, server.trust) };
    }),
  );
}

async function listTemplates(api: KubeApi, namespace: string): Promise<Template[]> {
  const lists = WORKLOADS.map(async (resource) =>
    (await api.list(resource, { namespace })).map(({ metadata, spec: { template } }) => ({
      id: `${resource.kind.toLowerCase()}/${metadata.name}`,
      labels: template.metadata.labels,
      mounts: mountsOf(template.spec),
    })),
  );
  return (await Promise.all(lists)).flat();
}

async function mountsBehind(
  api: KubeApi,
  namespace: string,
  selector: Record<string, string>,
  templates: readonly Template[],
): Promise<Mount[]> {
  const wanted = Object.entries(selector);
  if (wanted.length === 0) return [];
  const pods = await api.list(PODS, {
    namespace,
    labelSelector: wanted.map((pair) => pair.join('=')).join(','),
    fieldSelector: 'status.phase!=Succeeded,status.phase!=Failed',
  });
  if (pods.length > 0) return pods.flatMap(({ spec }) => mountsOf(spec));
  return templates
    .filter(({ labels }) => wanted.every(([key, value]) => labels[key] === value))
    .flatMap(({ mounts }) => mounts);
}

/** Managed fields show a Secret's key names, so passwords and Helm releases are not downloaded. */
async function likelyNames(api: KubeApi, namespace: string): Promise<string[]> {
  const mayHoldCertificate = ({ managedFields = [] }: Metadata): boolean =>
    managedFields.length === 0 ||
    managedFields.some(({ fieldsV1 = {} }) =>
      /"f:data":.*(cert|crt|pem|tls)/i.test(JSON.stringify(fieldsV1)),
    );
  const listed = await api.list(
    { ...SECRETS, schema: metadataOnly },
    {
      namespace,
      metadataOnly: true,
      fieldSelector: 'type!=helm.sh/release.v1,type!=kubernetes.io/service-account-token',
    },
  );
  return listed
    .filter(({ metadata }) => mayHoldCertificate(metadata))
    .map(({ metadata }) => metadata.name)
    .filter((name) => !name.endsWith(RECORD_SUFFIX));
}
