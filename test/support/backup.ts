import type { Client } from './cluster/client.js';

/** Gives a function that deletes these Secrets and creates them as they are now. */
export async function backUp(
  admin: Client,
  paths: readonly string[],
): Promise<() => Promise<void>> {
  const saved = await Promise.all(paths.map(admin.get));
  return async () => {
    for (const { metadata, type, data } of saved) {
      const { namespace, name, labels, annotations } = metadata;
      const secrets = `/api/v1/namespaces/${namespace}/secrets`;
      await admin.delete(`${secrets}/${name}`);
      await admin.create(secrets, { metadata: { name, labels, annotations }, type, data });
    }
  };
}
