import { chmodSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { stringify } from 'yaml';
import type { Cluster } from '../../../lib/clusters/cluster.js';
import { readSources } from '../../../lib/clusters/fleet.js';
import { parseConfig } from '../../../lib/config/load.js';
import { UsageError } from '../../../lib/util/errors.js';
import { MINUTE, SECOND } from '../../../lib/util/time.js';
import { encode } from '../../support/cluster/client.js';
import { at, ca, failure, folderWith, ok, secrets, standIn, status } from '../kube/stand-in.js';

const SECRET = 'hunter2hunter2';
const NEVER = new AbortController().signal;

/** A context for each user. The default server is never dialled. */
function kubeconfig(users: Record<string, object>, server = 'https://127.0.0.1:1'): string {
  const names = Object.keys(users);
  return stringify({
    clusters: [{ name: 'it', cluster: { server, 'certificate-authority-data': encode(ca.cert) } }],
    contexts: names.map((name) => ({ name, context: { cluster: 'it', user: name } })),
    users: names.map((name) => ({ name, user: users[name] })),
  });
}

function jwt(expiresAt: number): string {
  const claims = JSON.stringify({ exp: Math.floor(expiresAt / SECOND) });
  return `e30.${Buffer.from(claims).toString('base64url')}.x`;
}

/** A source that is read again and again, as by `serve`. */
function source(exec: object = {}, beside: object = {}) {
  vi.useFakeTimers({ toFake: ['Date'] });
  onTestFinished(() => void vi.useRealTimers());
  const folder = folderWith({ runs: '' });
  const command = join(folder, 'list');
  const clusters = [{ exec: { command: './list', ...exec }, ...beside }];
  const load = () =>
    parseConfig(JSON.stringify({ clusters, discovery: {} }), join(folder, 'certrotor.yaml'));
  let config = load();
  let before: Cluster[] = [];
  function does(script: string): void {
    writeFileSync(command, `#!/bin/sh\nprintf . >> '${folder}/runs'\n${script}\n`);
    chmodSync(command, 0o755);
  }
  return {
    command,
    does,
    reload: () => (config = load()),
    prints: (text: string) => does(`cat <<'END'\n${text}\nEND`),
    runs: () => readFileSync(join(folder, 'runs')).length,
    async read(later = 0) {
      vi.setSystemTime(Date.now() + later);
      const reading = await readSources(config, { PATH: process.env.PATH, TEAM: 'shop' }, before);
      before = reading.all;
      return reading;
    },
  };
}

const namesOf = (clusters: readonly Cluster[]) => clusters.map(({ name }) => name);

async function get(cluster: Cluster | undefined): Promise<unknown> {
  const api = cluster!.connect({ requestTimeout: 30_000 });
  return api.get(secrets, at).finally(() => api.close());
}

test('each context that is chosen is a cluster, and a glob that matches none is reported', async () => {
  const list = source({}, { contexts: ['prod-*', 'stage-*'], labels: { env: 'prod' } });
  list.prints(kubeconfig({ 'prod-1': { token: SECRET }, 'prod-2': {}, dev: {} }));

  const { all, gaps } = await list.read();

  expect(all).toMatchObject([
    { name: 'prod-1', labels: { env: 'prod' }, source: `the output of ${list.command}` },
    { name: 'prod-2' },
  ]);
  expect(gaps).toMatchObject([{ name: 'exec:list: stage-*', reason: 'NothingMatches' }]);
  expect(JSON.stringify([all, all[0]?.credentials?.()])).not.toContain(SECRET);
});

test('the command gets our environment, and its arguments with no shell between', async () => {
  const list = source({ args: ['a b;$TEAM'] });
  list.does(`printf '{"contexts": [{"name": "%s for %s"}]}' "$1" "$TEAM"`);
  expect(namesOf((await list.read()).all)).toEqual(['a b;$TEAM for shop']);
});

test('a command that is missing is a mistake in the configuration', async () => {
  const list = source();
  await expect(list.read()).rejects.toEqual(
    new UsageError(`the command ${list.command} is not installed`),
  );
});

test('an argument that no process can be given is not quoted', async () => {
  const list = source({ args: [`${SECRET}\0`] });
  list.prints(kubeconfig({ east: {} }));
  expect((await list.read()).all[0]?.unreadable?.message).toMatch(
    /list could not be run \(ERR_INVALID_ARG_VALUE\)$/,
  );
});

test.each([
  [`echo ${SECRET}; echo ${SECRET} >&2; exit 3`, 'failed (exit code 3)'],
  ['kill -TERM $$', 'failed (SIGTERM)'],
  [`echo ${SECRET}; exec sleep 60`, 'did not finish within 3s'],
  [`exec yes ${SECRET}`, 'printed more than 16 MiB'],
  ['true', 'has no kubeconfig context'],
  [`echo 'users: [{name: ${SECRET}}]'`, 'has no kubeconfig context'],
  [`echo ${SECRET}`, 'list:1: not a kubeconfig'],
  [`echo '{"token": "${SECRET}'`, 'list:'],
  [`echo 'token: *${SECRET}'`, 'list:1: '],
])('after `%s` the last good list stays, and no output is quoted', async (script, cause) => {
  const list = source({ timeout: '3s' });
  list.prints(kubeconfig({ east: { token: 'a' } }));
  const [east] = (await list.read()).all;

  list.does(script);
  const [failed, kept] = (await list.read(5 * MINUTE)).all;

  expect(kept).toBe(east);
  expect(failed?.name).toBe('exec:list');
  expect(failed?.unreadable?.message).toContain(cause);
  expect(failed?.unreadable?.message).not.toContain(SECRET);

  list.prints(kubeconfig({ east: { token: 'a' }, west: {} }));
  expect(namesOf((await list.read(30 * SECOND)).all)).toEqual(['east', 'west']);
});

describe('what it prints is untrusted', () => {
  const plugin = { exec: { apiVersion: 'client.authentication.k8s.io/v1beta1', command: 'sso' } };

  test.each([
    [plugin, 'allow: {commands: ["sso"]}'],
    [{ tokenFile: '/absent/token' }, 'allow: {files: ["/absent/token"]}'],
    [{ tokenFile: 'token' }, 'is a relative path'],
  ])('%j is refused, and fails alone', async (user, cause) => {
    const list = source();
    list.prints(kubeconfig({ asks: user, plain: { token: 'a' } }));
    const [asks, plain] = (await list.read()).all;
    expect((await failure(get(asks))).message).toContain(cause);
    expect(plain?.credentials).toBeDefined();
  });

  test('allow grants it', async () => {
    const list = source({}, { allow: { commands: ['sso'] } });
    list.prints(kubeconfig({ east: plugin }));
    expect((await list.read()).all[0]?.credentials?.().login).toMatchObject({ command: 'sso' });
  });
});

describe('a command that prints a new token each time', () => {
  async function started(token: string, refused: string[] = []) {
    const { url, requests } = await standIn((response, seen, count) => {
      const isRefused = refused.some((each) => seen.headers.authorization === `Bearer ${each}`);
      return (isRefused ? status(401) : ok)(response, seen, count);
    });
    const list = source();
    const next = (token: string) => list.prints(kubeconfig({ east: { token } }, url));
    next(token);
    const [east] = (await list.read()).all;
    const sent = () => requests.map(({ headers }) => headers.authorization?.slice(7));
    return { list, next, east, sent };
  }

  test('is run once in each interval, and its cluster stays the same', async () => {
    const { list, next, east, sent } = await started('first');
    next('second');
    await list.read(4 * MINUTE);
    await get(east);
    expect(list.runs()).toBe(1);

    expect((await list.read(MINUTE)).all[0]).toBe(east);
    await get(east);
    expect([list.runs(), sent()]).toEqual([2, ['first', 'second']]);
  });

  test('goes on giving its new tokens after a reload', async () => {
    const { list, next, sent } = await started('first');
    list.reload();
    await list.read();
    next('second');
    await get((await list.read(5 * MINUTE)).all[0]);
    expect(sent()).toEqual(['second']);
  });

  test('is run early for a token that expires, which is reported as one that renews', async () => {
    const expiresAt = Math.floor(Date.now() / SECOND) * SECOND + 2 * MINUTE;
    const { next, east, sent } = await started(jwt(expiresAt));
    expect(await east?.credential?.(NEVER)).toEqual({
      kind: 'listedToken',
      renews: true,
      expiresAt,
    });

    next('second');
    vi.setSystemTime(expiresAt);
    await get(east);
    expect(sent()).toEqual(['second']);
  });

  test('is run early for a token that is refused, but only once in a minute', async () => {
    const { list, next, east } = await started('revoked', ['revoked']);
    next('second');
    expect((await failure(get(east))).code).toBe('Unauthorized');
    expect(list.runs()).toBe(1);

    vi.setSystemTime(Date.now() + MINUTE);
    await Promise.all([get(east), get(east)]);
    expect(list.runs()).toBe(2);
  });

  test('leaves its last token in use while it fails', async () => {
    const { list, east, sent } = await started('first');
    list.does('exit 1');
    await list.read(5 * MINUTE);
    await get(east);
    expect(sent()).toEqual(['first']);
  });

  test("never has a new server's token sent to the old one", async () => {
    const { list, east, sent } = await started('first');
    list.prints(kubeconfig({ east: { token: 'second' } }));
    expect((await list.read(5 * MINUTE)).all[0]).not.toBe(east);
    expect((await failure(get(east))).message).toContain('no longer lists a token');
    expect(sent()).toEqual([]);
  });
});
