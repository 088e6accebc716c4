import { type NamespacedName, type Policy, RECORD_SUFFIX } from '../rotation/policy.js';

export function recordLocation({ secret }: Policy): NamespacedName {
  return { namespace: secret.namespace, name: secret.name + RECORD_SUFFIX };
}

export function recordObject(policy: Policy): string {
  const { namespace, name } = recordLocation(policy);
  return `Secret/${namespace}/${name}`;
}
