// A search takes about ten requests. The two common cases take fewer: a Secret that certrotor has
// managed, and a mounted one that it is not to manage. No write rests on either.

import { foreignOwner } from '../../../kube/resources/ownership.js';
import type { Labels } from '../../../util/selector.js';
import { examine, unusual } from '../../../servers/secret.js';
import { calledService } from '../../../servers/locate-secret.js';
import type { CalledServer } from './candidates.js';
import { type Place, recordedFor, type Tie, trustsOnly } from '../../sources/discovered/binding.js';

/** `selector` is the Service's, and `asked` the Secret that it names. */
export async function shortcut(
  place: Place,
  server: CalledServer,
  { selector, asked }: { readonly selector: Labels; readonly asked: string | undefined },
): Promise<Tie | undefined> {
  const [own, mounts = []] = await Promise.all([
    recordedFor(place, server.service),
    place.reader.running(selector),
  ]);
  const [only, rival] = own.filter(({ secret, record }) => {
    if (asked !== undefined && secret !== asked) return false;
    return mounts.length > 0
      ? mounts.some((mount) => mount.secret === secret)
      : trustsOnly(record, server);
  });
  const { service } = server;
  if (only && !rival)
    return { service, secret: only.secret, asks: asked !== undefined, isShortcut: true };
  return asked === undefined ? mountedAndOwned(place, server) : undefined;
}

async function mountedAndOwned(
  { reader, mode }: Place,
  { service, callers }: CalledServer,
): Promise<Tie | undefined> {
  const { hosts, trust } = calledService(service.name, callers);
  const mounts = (await reader.backend(service.name))?.mounts ?? [];
  const names = new Set(mounts.map(({ secret }) => secret));
  const mounted = await Promise.all(Array.from(names, (name) => reader.secret(name)));
  const [only, rival] = mounted.flatMap((stored) => {
    const evidence = examine(stored, hosts, trust);
    return evidence?.named ? { stored, evidence } : [];
  });
  if (!only?.evidence.trusted || rival) return undefined;
  const { stored, evidence } = only;
  const owner =
    foreignOwner(stored.secret?.metadata.annotations) ?? callers.find(({ owner }) => owner)?.owner;
  if (mode === 'manage' && !owner) return undefined;
  const [keys, objection] = [unusual(evidence.entries), owner && `${owner} owns it`];
  return { service, secret: stored.name, isShortcut: true, keys, objection };
}
