import { expect, it } from 'vitest';
import { listCurrentContext } from '../../../lib/clusters/sources/current-context.js';
import { createAuthenticator } from '../../../lib/kube/auth/authenticator.js';
import { readMaterial } from '../../../lib/kube/transport/agent.js';
import { systemClock } from '../../../lib/util/time.js';

const file = '/nowhere/hunter2';
const login = { kind: 'tokenFile', file } as const;

it.each([
  [
    'tokenFile',
    () =>
      createAuthenticator(login, { env: {}, clock: systemClock }).identity(
        new AbortController().signal,
      ),
  ],
  ['client certificate', () => readMaterial(undefined, { cert: { file }, key: { file } })],
  ['KUBECONFIG', () => listCurrentContext({ KUBECONFIG: 'users:\n- user: {token: hunter2}' })],
])('a secret that was pasted in place of the path of a %s is not shown', async (field, attempt) => {
  const error = String(await attempt().catch((caught) => caught));
  expect(error).toContain(field);
  expect(error).not.toContain('hunter2');
});
