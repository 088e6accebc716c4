import { once } from 'node:events';
import { get } from 'node:https';
import { createInterface } from 'node:readline';
import type { ControlPlane } from '../support/cluster/control-plane.js';
import { VALIDATING } from '../support/webhook/callers.js';

/** Both sides are timed from when this watch sees the caBundle gone, until it sees it back. */
export async function watchRepairs({
  admin,
  adminAccess: { server, ca, credentials },
}: ControlPlane) {
  const headers = { authorization: `Bearer ${'token' in credentials ? credentials.token : ''}` };
  const { resourceVersion } = (await admin.get(`${VALIDATING}?limit=1`)).metadata;
  const url = `${server}${VALIDATING}?watch=true&resourceVersion=${resourceVersion}`;
  const [stream] = await once(get(url, { ca, headers, agent: false }), 'response');
  const lines = createInterface(stream).on('error', () => undefined);
  lines.on('line', (line) =>
    lines.emit(JSON.parse(line).object.webhooks[0].clientConfig.caBundle ? 'repaired' : 'wiped'),
  );
  return {
    async time(wipe: () => Promise<unknown>, repair: () => Promise<unknown>) {
      const whenSeen = (event: string) =>
        new Promise<number>((resolve) => lines.once(event, () => resolve(performance.now())));
      const [wiped, repaired] = [whenSeen('wiped'), whenSeen('repaired')];
      const replied = wiped.then(repair).then(() => performance.now());
      const [start] = await Promise.all([wiped, wipe()]);
      return { repaired: (await repaired) - start, replied: (await replied) - start };
    },
    stop: () => stream.destroy(),
  };
}

export async function bareRepair(
  { admin }: ControlPlane,
  { path, pointer }: { path: string; pointer: string },
  caBundle: string,
): Promise<void> {
  const { metadata } = await admin.get(path);
  await admin.patch(path, [
    { op: 'replace', path: '/metadata/resourceVersion', value: metadata.resourceVersion },
    { op: 'add', path: pointer, value: caBundle },
  ]);
}
