import { allow, type Permission } from '../job/permission.js';
import { SECRETS } from '../kube/resources/secrets.js';
import { permissionsFor } from '../sweep/permissions.js';
import { type CertificateSpec, RECORD_SUFFIX } from './plan/spec.js';

/** All that `cleanup` asks for. It can change no target and make no Secret. */
export function cleanupPermissions(policy: CertificateSpec): Permission[] {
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

/** What `status --live` and `retire` need to see the pods. Configured addresses need nothing. */
export function livePermissions({ services, liveAddresses }: CertificateSpec): Permission[] {
  if (liveAddresses.length > 0) return [];
  return services.flatMap(({ namespace, name }): Permission[] => [
    { verb: 'get', group: '', resource: 'services', namespace, name },
    { verb: 'list', group: '', resource: 'pods', namespace },
    // A WebSocket opens with a GET, for which newer API servers ask for `create` as well.
    { verb: 'get', group: '', resource: 'pods/portforward', namespace },
    { verb: 'create', group: '', resource: 'pods/portforward', namespace },
  ]);
}
