import { SECRETS } from '../kube/secrets.js';
import { type Policy, RECORD_SUFFIX } from '../rotation/policy.js';
import { allow, type Permission, permissionsFor } from './permissions.js';

/** All that `cleanup` asks for. It can change no target and make no Secret. */
export function cleanupPermissions(policy: Policy): Permission[] {
  if (policy.mode === 'monitor') return [];
  const { namespace, name } = policy.secret;
  return [
    ...permissionsFor({
      certificates: [{ ...policy, mode: 'monitor', restart: [] }],
      watch: false,
    }),
    ...[name, name + RECORD_SUFFIX].flatMap((each) =>
      allow(['delete'], SECRETS, { namespace, name: each }),
    ),
  ];
}
