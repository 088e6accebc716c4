import type { Policy } from '../rotation/policy.js';
import type { Permission } from './permissions.js';

/** What `status --live` and `retire` need to see the pods. Configured addresses need nothing. */
export function livePermissions({ services, liveAddresses }: Policy): Permission[] {
  if (liveAddresses.length > 0) return [];
  return services.flatMap(({ namespace, name }): Permission[] => [
    { verb: 'get', group: '', resource: 'services', namespace, name },
    { verb: 'list', group: '', resource: 'pods', namespace },
    // A WebSocket opens with a GET, for which newer API servers ask for `create` as well.
    { verb: 'get', group: '', resource: 'pods/portforward', namespace },
    { verb: 'create', group: '', resource: 'pods/portforward', namespace },
  ]);
}
