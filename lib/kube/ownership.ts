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
