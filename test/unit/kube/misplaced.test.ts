import { expect, it } from 'vitest';
import { listCurrentContext } from '../../../lib/clusters/sources/current-context.js';
import { createAuthenticator } from '../../../lib/kube/auth/authenticator.js';
import { createAgent } from '../../../lib/kube/transport/agent.js';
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
  [
    'client certificate',
    () =>
      createAgent(
        { server: 'https://127.0.0.1', login, client: { cert: { file }, key: { file } } },
        1000,
      ),
  ],
  ['KUBECONFIG', () => listCurrentContext({ KUBECONFIG: 'users:\n- user: {token: hunter2}' })],
])('a secret that was pasted in place of the path of a %s is not shown', async (field, attempt) => {
  const error = String(await attempt().catch((caught) => caught));
  expect(error).toContain(field);
  expect(error).not.toContain('hunter2');
});
