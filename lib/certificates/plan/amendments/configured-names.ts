// A renewal keeps the names that a leaf came with. Those that the configuration added go with it.

import { canonicalIp } from '../../../pki/names.js';
import type { Amendment, Situation } from '../situation.js';

/** It causes no write of its own: a leaf is never issued without one to the record. */
export function noteConfiguredNames({ spec, record, leaf }: Situation): Amendment | undefined {
  if (spec.found) return undefined;
  const held = [leaf.certificate, record.leaf].flatMap((each) =>
    each ? [...each.names.dns, ...each.names.ip] : [],
  );
  const names = new Set([
    ...spec.dnsNames,
    ...spec.ipAddresses.map(canonicalIp),
    ...(record.configuredNames ?? []).filter((name) => held.includes(name)),
  ]);
  return { record: { ...record, configuredNames: names.size > 0 ? [...names] : undefined } };
}
