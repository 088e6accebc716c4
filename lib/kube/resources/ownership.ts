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
