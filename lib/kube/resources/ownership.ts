import { brief } from '../../util/words.js';
import type { Metadata } from './metadata.js';

const OWNERS = [
  {
    owner: 'cert-manager',
    mark: /^cert-manager\.io\/(certificate-name|inject-ca-from(-secret)?)$/,
  },
  { owner: "OpenShift's service CA", mark: /^service\.(alpha|beta)\.openshift\.io\// },
];

/** The controller that has marked a Secret or a target as its own, and would undo our writes. */
export function foreignOwner(
  annotations: Readonly<Record<string, string>> = {},
): string | undefined {
  const keys = Object.keys(annotations).filter((key) => annotations[key] !== 'false');
  return OWNERS.find(({ mark }) => keys.some((key) => mark.test(key)))?.owner;
}

/** Where cert-manager's annotations ask for an object's caBundles to come from. */
export interface Injection {
  readonly from: 'certificate' | 'secret' | 'apiserver';
  /** As it was written. */
  readonly source: string;
}

export function injectionOf(
  annotations: Readonly<Record<string, string>> = {},
): Injection | undefined {
  const certificate = annotations['cert-manager.io/inject-ca-from'];
  if (certificate) return { from: 'certificate', source: brief(certificate) };
  const secret = annotations['cert-manager.io/inject-ca-from-secret'];
  if (secret) return { from: 'secret', source: brief(secret) };
  const ofServer = annotations['cert-manager.io/inject-apiserver-ca'] === 'true';
  return ofServer ? { from: 'apiserver', source: '' } : undefined;
}

/** These apply manifests when they are asked to. They keep no CA, and renew nothing. */
const INSTALLERS =
  /^(certrotor|helm|tiller|kubectl|kustomize|argo|flux|kapp|kpt|tanka|timoni|werf|terraform|opentofu|pulumi|ansible|puppet|skaffold|spinnaker)/i;

export function isInstaller(manager: string): boolean {
  return INSTALLERS.test(manager);
}

/**
 * A controller that seems to look after an object, by an owner reference or a managed-by label.
 * That is evidence and no proof: it may only have created the object.
 */
export function likelyController({
  ownerReferences = [],
  labels = {},
}: Metadata): string | undefined {
  // A Namespace is named as owner only so that the object is deleted along with it.
  const owner = ownerReferences.find(({ kind }) => kind !== 'Namespace');
  const [, manager] =
    Object.entries(labels).find(
      ([key, value]) => /(^|\/)managed-by$/.test(key) && value && !isInstaller(value),
    ) ?? [];
  return manager ?? (owner && brief(`${owner.kind} ${owner.name}`));
}
