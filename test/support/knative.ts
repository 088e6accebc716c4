import { readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { parse } from 'yaml';
import type { Client, Json } from './cluster/client.js';
import { eventually } from './eventually.js';
import { knativeCrds } from './programs/tools.js';
import { CRDS } from './webhook/targets.js';

/** `reviver` may change each part of a CRD, as in `JSON.parse`. */
export async function installKnativeCrds(
  admin: Client,
  reviver?: (key: Json, value: Json) => Json,
): Promise<void> {
  const folder = await knativeCrds();
  for (const file of await readdir(folder)) {
    const crd = parse(await readFile(join(folder, file), 'utf8'), reviver);
    // Knative's conversion webhook does not run here.
    delete crd.spec.conversion;
    await admin.create(CRDS, crd);
    await eventually(`${file} is served`, () =>
      admin.get(`/apis/${crd.spec.group}/v1/${crd.spec.names.plural}`),
    );
  }
}
