import { readdirSync, renameSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { renewCredential } from '../../../lib/credentials/renew.js';
import { fileStore } from '../../../lib/credentials/store.js';
import { contextCredentials } from '../../../lib/kube/auth/context.js';
import { parseKubeconfig } from '../../../lib/kube/auth/kubeconfig.js';
import { DAY, systemClock } from '../../../lib/util/time.js';
import { makeLeaf } from '../../support/pki.js';
import { ca, failure, folderWith } from '../kube/stand-in.js';

test('a renewal that cannot write the kubeconfig leaves no key behind', async () => {
  const pair = await makeLeaf(ca, { subject: 'CN=certrotor', days: [-80, 5] });
  const folder = folderWith({
    'pki/tls.crt': pair.cert,
    'pki/tls.key': pair.key,
    kubeconfig: `clusters: [{name: c, cluster: {server: 'https://127.0.0.1:1'}}]
contexts: [{name: c, context: {cluster: c, user: u}}]
users: [{name: u, user: {client-certificate: pki/tls.crt, client-key: pki/tls.key}}]
`,
  });
  // As a read-only mount: there is no room for the name of its draft. That stops root too.
  const path = join(folder, 'x'.repeat(240));
  renameSync(join(folder, 'kubeconfig'), path);
  const sweep = () =>
    renewCredential({
      store: fileStore(path),
      path,
      renew: { duration: 90 * DAY, renewBefore: { fraction: 0.33 }, approve: true },
      clock: systemClock,
      dryRun: false,
      record: () => undefined,
      read(text) {
        const config = parseKubeconfig(text, path);
        const context = config.contexts.get('c')!;
        return { config, context, credentials: contextCredentials(config, context) };
      },
      signIn: () => Promise.reject(new Error('no request is expected')),
    });
  for (let count = 0; count < 3; count++)
    expect((await failure(sweep())).message).toContain('cannot replace');
  expect(readdirSync(join(folder, 'pki'))).toEqual(['tls.crt', 'tls.key']);
});
