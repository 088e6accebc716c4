import type { KubeApi } from '../../kube/api.js';
import { atAddressOf, type Credentials } from '../../kube/auth/credentials.js';
import { KubeError } from '../../kube/errors.js';
import { type Secret, SECRETS } from '../../kube/resources/secrets.js';
import { decodeText } from '../../util/text.js';
import { badEntry, entriesOfSecret } from '../allow.js';
import { type Listing, orFailure } from '../cluster.js';
import { enrollmentIn } from '../enrollment.js';
import type { SecretsSource, UntrustedSource } from '../settings.js';
import type { SourceProvider } from './source.js';

/** Flux's two first. */
const USUAL_KEYS = ['value', 'value.yaml', 'kubeconfig', 'config'];

export const secrets: SourceProvider<SecretsSource> = {
  name: ({ type, namespace }) => `${type}:${namespace}`,
  list: (source, { inHub }) => inHub((hub, access) => listClusters(source, hub, access)),
  whyEmpty: ({ namespace, selector }) =>
    `no Secret in the hub's namespace ${namespace} matches ${selector}. Run certrotor enroll, or check which context is the hub; --cluster chooses a member`,
  hubRights: ({ namespace }) => [{ verbs: ['list'], resource: SECRETS, namespace }],
};

/** One cluster for each Secret, named after it: the contexts inside tend to share one name. */
async function listClusters(
  source: SecretsSource,
  hub: KubeApi,
  hubAccess: Credentials,
): Promise<Listing[]> {
  const { namespace, selector } = source;
  const found = await hub.list(SECRETS, { namespace, labelSelector: selector });
  return found.map((secret) => {
    const listing = kubeconfigSecret(secret, source.key ?? keyOf(secret), source);
    const { credentials, enrollment } = listing;
    // The address by which an administrator reached the hub may mean nothing in one of its pods.
    return enrollment?.isHub && !(credentials instanceof KubeError)
      ? { ...listing, credentials: atAddressOf(hubAccess, credentials) }
      : listing;
  });
}

function keyOf({ data = {} }: Secret): string {
  const keys = Object.keys(data);
  const only = keys.length === 1 ? keys[0] : undefined;
  return USUAL_KEYS.find((key) => keys.includes(key)) ?? only ?? 'value';
}

export function kubeconfigSecret(
  secret: Secret,
  key: string,
  source: UntrustedSource & { readonly type: 'secrets' | 'clusterApi'; readonly namespace: string },
): Listing {
  const { type: kind, namespace, allow } = source;
  const { name, labels } = secret.metadata;
  const where = `the Secret ${namespace}/${name}`;
  const reading = orFailure(() => {
    const text = textAt(secret, key);
    if (!text) {
      const keys = Object.keys(secret.data ?? {}).join(', ') || 'none';
      throw badEntry(where, `has no kubeconfig under "${key}"; its keys are: ${keys}`);
    }
    const { context, credentials } = entriesOfSecret(text, where, allow);
    const isToken = credentials.login.kind === 'token';
    return { credentials, enrollment: isToken ? enrollmentIn(context) : undefined };
  });
  const { credentials, enrollment } =
    reading instanceof KubeError ? { credentials: reading, enrollment: undefined } : reading;
  return {
    name: enrollment?.cluster ?? name,
    labels: { ...labels, ...source.labels },
    source: where,
    store: { kind, namespace, name, key },
    enrollment,
    credentials,
  };
}

/** `kubectl create secret --from-file` keeps a file's encoding. Empty if there is no such key. */
export function textAt({ data = {} }: Secret, key: string): string {
  const base64 = Object.hasOwn(data, key) ? data[key] : undefined;
  return decodeText(Buffer.from(base64 ?? '', 'base64'));
}
