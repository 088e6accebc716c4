import { X509Certificate } from 'node:crypto';
import {
  appendFile,
  mkdir,
  mkdtemp,
  readdir,
  readFile,
  rm,
  stat,
  symlink,
  utimes,
  writeFile,
} from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import {
  CreateSecretCommand,
  GetSecretValueCommand,
  PutSecretValueCommand,
  SecretsManagerClient,
} from '@aws-sdk/client-secrets-manager';
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { parse, stringify } from 'yaml';
import { hubPermissions, memberPermissions } from '../../../lib/credentials/permissions.js';
import { secretsManagerStore } from '../../../lib/credentials/secrets-manager.js';
import type { Subject } from '../../../lib/job/permission.js';
import { rbacManifests } from '../../../lib/manifests/rbac.js';
import { type CliOptions, runCli } from '../../support/cli.js';
import {
  type Access,
  createClient,
  decode,
  encode,
  type Json,
} from '../../support/cluster/client.js';
import { type ControlPlane, startControlPlane } from '../../support/cluster/control-plane.js';
import { startSigner } from '../../support/cluster/controller-manager.js';
import { kubeconfig } from '../../support/cluster/kubeconfig.js';
import { type Faults, startProxy } from '../../support/cluster/proxy.js';
import { applyManifest, isAllowed } from '../../support/cluster/rbac.js';
import { eventually } from '../../support/eventually.js';
import { DAY, makeLeaf } from '../../support/pki.js';
import { controllerManagerBinary, controlPlaneBinaries } from '../../support/programs/binaries.js';
import { obtainKubectl } from '../../support/programs/kubectl.js';
import { motoBin, startMoto } from '../../support/programs/moto.js';
import {
  createSearch,
  denySecretsIn,
  type Search,
  startEchoingGateway,
} from '../../support/secrecy.js';
import { startServe } from '../../support/serve.js';

const CSRS = '/apis/certificates.k8s.io/v1/certificatesigningrequests';
const ACCOUNTS = '/api/v1/namespaces/default/serviceaccounts';
const RENEW = { renewBefore: { fraction: 0.33 }, duration: 90 * DAY, approve: true };
/** The tokens here last an hour, so they are due on a clock that is this far ahead. */
const LATE = { clockAhead: 50 * 60_000 };

await Promise.all([controlPlaneBinaries(), controllerManagerBinary(), motoBin()]);
const kubectl = await obtainKubectl();
let plane: ControlPlane;
let moto: Awaited<ReturnType<typeof startMoto>>;
const running: { stop(): Promise<void> }[] = [];
beforeAll(async () => {
  plane = await startControlPlane();
  await Promise.all([
    startSigner(plane).then((signer) => running.push(signer)),
    startMoto(plane.folder).then((started) => running.push((moto = started))),
  ]);
  for (const [name, value] of Object.entries(moto.env)) vi.stubEnv(name, value);
});
afterAll(async () => {
  await Promise.all(running.map((each) => each.stop()));
  await plane.stop();
});

let count = 0;
const unique = () => `renewal-${++count}`;

async function grant(subject: Subject, user: string, permissions: Json[]) {
  for (const manifest of rbacManifests(unique(), [subject], permissions))
    await applyManifest(plane.admin, manifest);
  for (const { resource: path, ...rest } of permissions) {
    const [resource, subresource] = path.split('/');
    const question = { ...rest, resource, subresource };
    await eventually('the role is in force', () => isAllowed(plane.admin, user, question));
  }
}

const source = (approve = true): Json => ({ type: 'kubeconfig', renew: { ...RENEW, approve } });

/** With 10 of its 100 days left, and no right but those that renewal lists. */
async function ageing({ approve = true, groups = 'O=ops, O=dev', days = 10 } = {}) {
  const name = unique();
  const subject = { kind: 'User', name } as const;
  await grant(subject, name, memberPermissions(source(approve), subject));
  const credentials = await makeLeaf(plane.ca, {
    subject: `${groups}, CN=${name}`,
    usage: 'clientAuth',
    days: [days - 100, days],
  });
  return { name, access: { ...plane.product, credentials } };
}

async function account(spec: object = {}) {
  const name = unique();
  const subject = { kind: 'ServiceAccount', namespace: 'default', name } as const;
  await grant(
    subject,
    `system:serviceaccount:default:${name}`,
    memberPermissions(source(), subject),
  );
  const { status } = await plane.admin.create(`${ACCOUNTS}/${name}/token`, { spec });
  return { name, access: { ...plane.product, credentials: { token: status.token } } };
}

function accessIn(text: string, index = 0): Access {
  const { user } = parse(text).users[index];
  const pair = {
    cert: decode(user['client-certificate-data']),
    key: decode(user['client-key-data']),
  };
  return { ...plane.product, credentials: user.token ? { token: user.token } : pair };
}

async function whoIs(access: Access) {
  const reviews = '/apis/authentication.k8s.io/v1/selfsubjectreviews';
  const { username, groups } = (await createClient(access).create(reviews, {})).status.userInfo;
  return { username, groups: groups.toSorted() };
}

async function expectRenewed(text: string, old: Access, index = 0) {
  const now = accessIn(text, index);
  for (const value of Object.values(old.credentials))
    expect(Object.values(now.credentials)).not.toContain(value);
  expect(await whoIs(now)).toEqual(await whoIs(old));
  expect(text).not.toContain('next-key');
}

const requestsBy = async (user: string) =>
  (await plane.admin.get(CSRS)).items.filter((csr: Json) => csr.spec.username === user);

async function fleet(entry: object, text: string, settings: object = {}) {
  const folder = await mkdtemp(join(plane.folder, 'fleet-'));
  const file = join(folder, 'kubeconfig');
  await writeFile(file, text, { mode: 0o600 });
  const header = { apiVersion: 'certrotor/v1', kind: 'Fleet', requestTimeout: '60s' };
  await writeFile(
    join(folder, 'certrotor.yaml'),
    stringify({ ...header, clusters: [entry], certificates: [], ...settings }),
  );
  async function run(command = 'reconcile', options: Partial<CliOptions> = {}) {
    const exit = await runCli([command, '-o', 'json'], { folder, env: moto.env, ...options });
    expect(exit.stdout + exit.stderr).not.toMatch(/PRIVATE KEY|LS0tLS1|eyJ[\w-]+\.eyJ/);
    if (exit.code === 2) throw new Error(exit.stderr);
    const results: Json[] = exit.stdout ? JSON.parse(exit.stdout).results : [];
    return { ...exit, results, ...results[0] };
  }
  return { folder, file, run, stored: () => readFile(file, 'utf8') };
}

const inFile = (text: string, renew: object = {}, settings?: object) =>
  fleet({ kubeconfig: './kubeconfig', renew }, text, settings);

async function through(faults: Faults) {
  const proxy = await startProxy(plane, faults);
  running.push(proxy);
  return proxy.access.server;
}

/** The hub is reached through a proxy, with the right to list and what renewal adds. */
async function inHub(member: Access | string, faults: Faults = {}, entry: object = {}) {
  const namespace = unique();
  const secrets = `/api/v1/namespaces/${namespace}/secrets`;
  await plane.admin.create('/api/v1/namespaces', { metadata: { name: namespace } });
  await plane.admin.create(secrets, {
    metadata: { name: 'edge', labels: { 'certrotor/cluster': 'true' } },
    stringData: { value: typeof member === 'string' ? member : kubeconfig({ edge: member }) },
  });
  const { name, access } = await account();
  await grant(
    { kind: 'ServiceAccount', namespace: 'default', name },
    `system:serviceaccount:default:${name}`,
    [
      { verb: 'list', group: '', resource: 'secrets', namespace },
      ...hubPermissions({ ...source(), type: 'secrets', namespace }),
    ],
  );
  const hub = kubeconfig({ hub: { ...access, server: await through(faults) } });
  const settings = { hub: { kubeconfig: './kubeconfig' } };
  const { run } = await fleet({ secrets: { namespace }, renew: {}, ...entry }, hub, settings);
  const path = `${secrets}/edge`;
  return {
    run,
    path,
    namespace,
    stored: async () => decode((await plane.admin.get(path)).data.value),
  };
}

test('contexts that are named after their files are each renewed in their own', async () => {
  const [first, second] = await Promise.all([account(), account()]);
  const clusters = ['kubeconfig', 'edge.yaml'].map((path) => ({ kubeconfig: path, renew: {} }));
  const { folder, run, stored } = await inFile(
    kubeconfig({ default: first.access }),
    {},
    { clusters },
  );
  const edge = join(folder, 'edge.yaml');
  await writeFile(edge, kubeconfig({ default: second.access }), { mode: 0o600 });

  const { results } = await run('reconcile', LATE);

  expect(results.map(({ cluster }) => cluster).sort()).toEqual(['edge', 'kubeconfig']);
  await expectRenewed(await stored(), first.access);
  await expectRenewed(await readFile(edge, 'utf8'), second.access);
});

describe('a client certificate', () => {
  test('is only announced by plan, then renewed once as the same user with a new key', async () => {
    const { name, access } = await ageing();
    const text = `# ours\n${kubeconfig({ edge: access })}`;
    const { run, stored } = await inFile(text, { duration: '60d' });

    expect(await run('plan')).toMatchObject({ state: 'Due', actions: [{ verb: 'update' }] });
    expect([await stored(), await requestsBy(name)]).toEqual([text, []]);

    expect(await run()).toMatchObject({ code: 0, kind: 'Credential', reason: 'CredentialRenewed' });
    await expectRenewed(await stored(), access);
    const { validTo } = new X509Certificate((accessIn(await stored()).credentials as Json).cert);
    expect(Math.round((Date.parse(validTo) - Date.now()) / DAY)).toBe(60);
    const blanked = (each: string) => each.replace(/(client-\w+-data): \S+/g, '$1');
    expect(blanked(await stored())).toBe(blanked(text));
    expect(await run()).toMatchObject({ reason: 'CredentialValid', actions: [] });
  });

  test('is not renewed again when the signer grants far less than was asked', async () => {
    const { name, access } = await ageing();
    const { run } = await inFile(kubeconfig({ edge: access }), {
      duration: '3000d',
      renewBefore: '2000d',
    });
    const first = await run();
    expect(first.reason).toBe('CredentialRenewed');
    expect(Date.parse(first.notAfter)).toBeLessThan(Date.now() + 366 * DAY);
    expect(await run()).toMatchObject({ reason: 'CredentialValid' });
    expect(await requestsBy(name)).toHaveLength(1);
  });

  test.each([
    ['Approved', 'CredentialRenewed'],
    ['Denied', 'RenewalDenied'],
  ])('waits on one request when we may not approve, until it is %s', async (type, reason) => {
    const { name, access } = await ageing({ approve: false });
    const { run, stored } = await inFile(kubeconfig({ edge: access }));
    expect(await run()).toMatchObject({ code: 0, reason: 'RenewalPending' });
    const second = await run();
    const [csr, ...more] = await requestsBy(name);
    expect([second.actions, more]).toEqual([[], []]);
    expect(second.message).toContain(
      `\n  kubectl --context edge certificate approve ${csr.metadata.name}`,
    );
    expect(accessIn(await stored())).toEqual(access);

    await plane.admin.merge(`${CSRS}/${csr.metadata.name}/approval`, {
      status: { conditions: [{ type, status: 'True' }] },
    });
    expect(await run()).toMatchObject({ reason });
    expect((await whoIs(accessIn(await stored()))).username).toBe(name);
  });

  test('does not approve a request that only has the name of ours', async () => {
    const { name, access } = await ageing();
    const waiting = await inFile(kubeconfig({ edge: access }), { approve: false });
    const other = await inFile(kubeconfig({ edge: access }), { approve: false });
    await waiting.run();
    const [{ metadata }] = await requestsBy(name);
    await plane.admin.delete(`${CSRS}/${metadata.name}`);
    await other.run();
    const [{ spec }] = await requestsBy(name);
    await plane.admin.create(CSRS, { metadata: { name: metadata.name }, spec });

    const { run } = await inFile(await waiting.stored());
    expect(await run()).toMatchObject({ code: 1, reason: 'RenewalFailed' });
    expect((await plane.admin.get(`${CSRS}/${metadata.name}`)).status).toEqual({});
  });

  test('is left alone, with the cause, when it cannot be renewed', async () => {
    const [masters, shared] = await Promise.all([ageing({ groups: 'O=system:masters' }), ageing()]);
    const config = parse(
      kubeconfig({
        masters: masters.access,
        shared: shared.access,
        twin: { ...shared.access, server: await through({}) },
      }),
    );
    config.contexts[2].context.user = 'shared';
    const { run, stored } = await inFile(stringify(config));

    const { results } = await run();
    const about = (cluster: string) => results.find((each: Json) => each.cluster === cluster);
    expect(results.map(({ reason }: Json) => reason)).toEqual(Array(3).fill('RenewalImpossible'));
    expect(about('masters').message).toContain('system:masters');
    expect(about('shared').message).toContain('"twin"');
    expect(await stored()).toBe(stringify(config));
  });

  test('is renewed once for each user when two runs work on many contexts of one file', async () => {
    const users = await Promise.all(Array.from({ length: 6 }, () => ageing()));
    const config = parse(kubeconfig(Object.fromEntries(users.map((u) => [u.name, u.access]))));
    config.contexts.push({ name: 'again', context: { ...config.contexts[0].context } });
    const { run, stored } = await inFile(stringify(config));

    expect((await Promise.all([run(), run()])).map(({ code }) => code)).toEqual([0, 0]);
    for (const [index, { name, access }] of users.entries()) {
      await expectRenewed(await stored(), access, index);
      expect(await requestsBy(name)).toHaveLength(1);
    }
  });
});

describe('a certificate and a key in files', () => {
  const APART = { 'client-certificate': 'pki/tls.crt', 'client-key': 'pki/tls.key' };
  const withUser = (access: Access, user: object, names = ['edge']) => {
    const config = parse(kubeconfig(Object.fromEntries(names.map((name) => [name, access]))));
    for (const entry of config.users) entry.user = { ...user };
    return stringify(config);
  };

  async function inFiles(access: Json, user: object = APART, names?: string[]) {
    const made = await inFile(withUser(access, user, names));
    const pki = join(made.folder, 'pki');
    const { cert, key } = access.credentials;
    await mkdir(pki);
    await writeFile(join(pki, 'tls.crt'), cert, { mode: 0o640 });
    await writeFile(join(pki, 'tls.key'), key, { mode: 0o400 });
    await writeFile(join(pki, 'both.pem'), cert + key, { mode: 0o600 });
    await symlink('pki/both.pem', join(made.folder, 'current.pem'));
    return {
      ...made,
      pki,
      users: async (): Promise<Json[]> => parse(await made.stored()).users.map((u: Json) => u.user),
      kubectlIs: async (context = 'edge') =>
        JSON.parse(await kubectl(made.file, 'auth', 'whoami', '--context', context, '-o', 'json'))
          .status.userInfo.username,
    };
  }

  test('are followed by new files like them, for each user, and stay as they were', async () => {
    const { name, access } = await ageing();
    const { run, folder, pki, users, kubectlIs } = await inFiles(access, APART, ['edge', 'twin']);
    await run('plan');
    expect(await readdir(pki)).toHaveLength(3);

    const { results } = await run();
    expect(results.map(({ reason }: Json) => reason)).toEqual(Array(2).fill('CredentialRenewed'));
    for (const user of await users()) {
      expect(Object.keys(user)).toEqual(Object.keys(APART));
      for (const [field, old] of Object.entries(APART)) {
        expect(user[field]).toMatch(/^pki\/tls\.certrotor-\w{12}\.(crt|key)$/);
        const [before, after] = [
          await stat(join(folder, old)),
          await stat(join(folder, user[field])),
        ];
        expect(after.mode).toBe(before.mode);
      }
    }
    expect([await kubectlIs(), await kubectlIs('twin')]).toEqual([name, name]);
    expect(await readFile(join(pki, 'tls.key'), 'utf8')).toBe(access.credentials.key);
    expect(await readFile(join(pki, 'tls.crt'), 'utf8')).toBe(access.credentials.cert);
    expect(await run()).toMatchObject({ reason: 'CredentialValid' });
    expect(await readdir(pki)).toHaveLength(7);
  });

  test.each([
    ['one file behind a link', 'current.pem', 'current.pem'],
    ['an embedded key', 'pki/tls.crt', undefined],
    ['an embedded certificate', undefined, 'pki/tls.key'],
  ])('keep their form, with %s', async (_, certFile, keyFile) => {
    const { name, access } = await ageing();
    const { cert, key } = access.credentials;
    const user = {
      ...(certFile
        ? { 'client-certificate': certFile }
        : { 'client-certificate-data': encode(cert) }),
      ...(keyFile ? { 'client-key': keyFile } : { 'client-key-data': encode(key) }),
    };
    const { run, users, pki, kubectlIs } = await inFiles(access, user);
    expect(await run()).toMatchObject({ reason: 'CredentialRenewed' });
    expect(Object.keys((await users())[0])).toEqual(Object.keys(user));
    expect(await readdir(pki)).toHaveLength(4);
    expect(await kubectlIs()).toBe(name);
  });

  test('keep the next key out of the kubeconfig, and get another if it is lost', async () => {
    const { name, access } = await ageing({ approve: false });
    const { run, stored, pki } = await inFiles(access);
    expect(await run()).toMatchObject({ reason: 'RenewalPending' });
    expect(await stored()).toContain('next-key');
    expect(await stored()).not.toContain('PRIVATE KEY');

    await rm(
      join(
        pki,
        (await readdir(pki)).find((each) => each.includes('certrotor'))!,
      ),
    );
    expect(await run()).toMatchObject({ reason: 'RenewalPending' });
    expect(await requestsBy(name)).toHaveLength(2);
  });

  test('still work after a crash between writing the new ones and switching to them', async () => {
    const { name, access } = await ageing({ approve: false });
    const { run, file, pki, users, kubectlIs } = await inFiles(access);
    await run();
    const [csr] = await requestsBy(name);
    await plane.admin.merge(`${CSRS}/${csr.metadata.name}/approval`, {
      status: { conditions: [{ type: 'Approved', status: 'True' }] },
    });
    await eventually('it is signed', async () => (await requestsBy(name))[0].status.certificate);
    // A lock that never looks abandoned stops it just short of the switch.
    await writeFile(`${file}.lock`, '');
    await utimes(`${file}.lock`, new Date(), new Date(Date.now() + DAY));
    const crash = new AbortController();
    const dying = run('reconcile', { kill: crash.signal });
    await eventually('the new certificate is written', async () =>
      (await readdir(pki)).some((each) => /^tls\.certrotor-\w+\.crt$/.test(each)),
    );
    crash.abort();
    expect((await dying).code).toBeNull();
    await rm(`${file}.lock`);
    expect([await users(), await kubectlIs()]).toMatchObject([[APART], name]);

    expect(await run()).toMatchObject({ reason: 'CredentialRenewed' });
    expect([await readdir(pki), await requestsBy(name)]).toMatchObject([{ length: 5 }, [{}]]);
    expect(await kubectlIs()).toBe(name);
  });

  test('are not renewed for a stored kubeconfig, which may not write here', async () => {
    const { access } = await ageing();
    const { pki } = await inFiles(access);
    const paths = Object.entries(APART).map(([field, path]) => [
      field,
      resolve(dirname(pki), path),
    ]);
    const text = withUser(access, Object.fromEntries(paths));
    const { run, stored } = await inHub(text, {}, { allow: { files: [`${pki}/*`] } });
    const { reason, message } = await run();
    expect([reason, message]).toEqual(['RenewalImpossible', expect.stringContaining('--flatten')]);
    expect([await stored(), (await readdir(pki)).length]).toEqual([text, 3]);
  });

  test('are shown nowhere by serve, nor are tokens, though servers quote them', async () => {
    const search = createSearch();
    const gateway = await startEchoingGateway(plane, search);
    const [split, embedded, { access: bearer }] = await Promise.all([
      ageing(),
      ageing(),
      account(),
    ]);
    const config = parse(withUser(split.access, APART));
    const more = parse(kubeconfig({ embedded: embedded.access }));
    for (const key of ['clusters', 'users', 'contexts']) config[key].push(...more[key]);
    const { folder, file, pki, stored } = await inFiles(split.access);
    await writeFile(file, stringify(config));

    const serve = await startServe([], { folder });
    try {
      await serve.logged(/^swept/);
      for (const path of ['/metrics', '/status']) {
        const reply = await fetch(serve.url + path);
        expect(reply.status).toBe(200);
        search.saw(path, await reply.text());
      }
    } finally {
      await serve.stop();
    }
    search.saw('the log', serve.logs);
    const files = await Promise.all(
      (await readdir(pki)).map((n) => readFile(join(pki, n), 'utf8')),
    );
    expect(search.plantKeysIn('key in a file', files)).toBe(3);
    await expectRenewed(await stored(), embedded.access, 1);
    plantAll(search, embedded.access, accessIn(await stored(), 1), bearer);

    const tokens = await inFile(kubeconfig({ edge: bearer }));
    search.saw('a renewed token', await tokens.run('reconcile', LATE));
    await expectRenewed(await tokens.stored(), bearer);
    plantAll(search, accessIn(await tokens.stored()));
    const echoed = await inFile(
      kubeconfig({ edge: { ...bearer, server: gateway.at(422, 'base64-1', 'writes') } }),
    );
    const refused = await echoed.run('reconcile', LATE);
    expect(refused.message).toContain('echo');
    search.saw('a refused request', refused);

    const hub = await inHub(embedded.access);
    await denySecretsIn(plane, hub.namespace, search);
    await eventually('the webhook is in force', () =>
      plane.admin.merge(hub.path, { metadata: { labels: { at: unique() } } }).then(
        () => false,
        () => true,
      ),
    );
    const denied = await hub.run();
    expect(denied.message).toContain('echo');
    search.saw('a denied write', denied);

    search.saw('events', await plane.admin.get('/api/v1/events'));
    expect(search.leaks()).toEqual([]);
  });
});

function plantAll(search: Search, ...accesses: Access[]) {
  for (const { credentials } of accesses) {
    if ('token' in credentials) search.plant('token', credentials.token.split('.')[2]);
    else search.plant('key', credentials.key);
  }
}

describe('a token', () => {
  const claims = ({ credentials }: Json) => JSON.parse(decode(credentials.token.split('.')[1]));

  test('keeps its account, its audiences and the Secret that it is bound to', async () => {
    const name = unique();
    await plane.admin.create('/api/v1/namespaces/default/secrets', { metadata: { name } });
    const { access } = await account({
      audiences: ['https://127.0.0.1', 'vault'],
      boundObjectRef: { apiVersion: 'v1', kind: 'Secret', name },
    });
    const { run, stored } = await inFile(kubeconfig({ edge: access }));
    expect(await run()).toMatchObject({ reason: 'CredentialValid' });
    expect(await run('reconcile', LATE)).toMatchObject({ reason: 'CredentialRenewed' });
    await expectRenewed(await stored(), access);
    const now = claims(accessIn(await stored()));
    expect(now.aud).toEqual(['https://127.0.0.1', 'vault']);
    expect(now['kubernetes.io']).toEqual(claims(access)['kubernetes.io']);
  });

  test('is not stored when the cluster refuses the new one', async () => {
    let reviews = 0;
    const server = await through({
      before: ({ path }) =>
        path.includes('selfsubjectreviews') && ++reviews > 1 ? 401 : undefined,
    });
    const text = kubeconfig({ edge: { ...(await account()).access, server } });
    const { run, stored } = await inFile(text);
    expect(await run('reconcile', LATE)).toMatchObject({ code: 1, reason: 'RenewalUnproven' });
    expect(await stored()).toBe(text);
  });

  test('is not replaced by one that ends sooner', async () => {
    const text = kubeconfig({ edge: (await account()).access });
    const { run, stored } = await inFile(text, { duration: '45m' });
    expect(await run('reconcile', LATE)).toMatchObject({ reason: 'RenewalNotLonger' });
    expect(await stored()).toBe(text);
  });

  test("is renewed without SelfSubjectReview, and keeps another writer's edit", async () => {
    const { access } = await account();
    const server = await through({
      async before({ path }) {
        if (path.includes('/token')) await appendFile(file, '# theirs\n');
        return path.includes('selfsubjectreviews') ? 404 : undefined;
      },
    });
    const { run, stored, file } = await inFile(kubeconfig({ edge: { ...access, server } }));
    expect(await run('reconcile', LATE)).toMatchObject({ reason: 'CredentialRenewed' });
    await expectRenewed(await stored(), access);
    expect(await stored()).toContain('# theirs');
  });
});

describe('in a hub Secret', () => {
  // List, read, read, put the key aside, read, read, store.
  test.each([3, 4, 5, 6, 7])(
    'a crash after request %i leaves a credential that works',
    async (at) => {
      const { name, access } = await ageing();
      const crash = new AbortController();
      let requests = 0;
      const { run, stored } = await inHub(access, {
        after: () => (++requests === at ? (crash.abort(), 'drop') : undefined),
      });
      expect((await run('reconcile', { kill: crash.signal })).code).toBeNull();
      expect((await whoIs(accessIn(await stored()))).username).toBe(name);

      expect(await run()).toMatchObject({ state: 'Healthy' });
      await expectRenewed(await stored(), access);
      expect(await requestsBy(name)).toHaveLength(1);
    },
  );

  test('a credential that someone puts there just before our write is the one that stays', async () => {
    const theirs = kubeconfig({ edge: (await ageing({ days: 90 })).access });
    let writes = 0;
    const hub = await inHub((await ageing()).access, {
      async before({ method }): Promise<undefined> {
        if (method === 'PATCH' && ++writes === 2)
          await plane.admin.merge(hub.path, { data: { value: encode(theirs) } });
      },
    });
    expect(await hub.run()).toMatchObject({ reason: 'CredentialValid' });
    expect(await hub.stored()).toBe(theirs);
  });

  test("Cluster API's credentials are reported near their end, and never written", async () => {
    const namespace = unique();
    await plane.admin.create('/api/v1/namespaces', { metadata: { name: namespace } });
    for (const [name, days] of Object.entries({ fresh: 60, near: 3, past: -1 })) {
      await plane.admin.create(`/api/v1/namespaces/${namespace}/secrets`, {
        metadata: { name: `${name}-kubeconfig`, labels: { 'cluster.x-k8s.io/cluster-name': name } },
        stringData: { value: kubeconfig({ [name]: (await ageing({ days })).access }) },
      });
    }
    const { run } = await fleet({ clusterApi: { namespace } }, kubeconfig({ hub: plane.product }), {
      hub: { kubeconfig: './kubeconfig' },
    });
    const { results } = await run();
    expect(results.map((each: Json) => [each.cluster, each.reason, each.actions]).sort()).toEqual([
      // This hub has Cluster API's Secrets, and not its CRD.
      ['(fleet)', 'NotFound', []],
      ['near', 'CredentialExpiring', []],
      ['past', 'CredentialExpired', []],
    ]);
  });
});

describe('in Secrets Manager', () => {
  async function secret(SecretString: string) {
    const client = new SecretsManagerClient();
    const prefix = `${unique()}/`;
    const made = await client.send(
      new CreateSecretCommand({ Name: `${prefix}edge`, SecretString }),
    );
    const SecretId = made.ARN ?? '';
    return {
      prefix,
      arn: SecretId,
      put: (SecretString: string, VersionStages?: string[]) =>
        client.send(new PutSecretValueCommand({ SecretId, SecretString, VersionStages })),
      stored: async () =>
        (await client.send(new GetSecretValueCommand({ SecretId, VersionStage: 'AWSCURRENT' })))
          .SecretString ?? '',
    };
  }

  test('a certificate is renewed, past a version that a crash left staged', async () => {
    const { access } = await ageing();
    const { prefix, stored, put } = await secret(kubeconfig({ edge: access }));
    await put('left behind', ['CERTROTOR']);
    const { run } = await fleet({ awsSecretsManager: { prefix }, renew: {} }, '');
    expect(await run()).toMatchObject({ reason: 'CredentialRenewed' });
    await expectRenewed(await stored(), access);
    expect(await run()).toMatchObject({ reason: 'CredentialValid' });
  });

  test("another writer's version stays current", async () => {
    const { arn, stored, put } = await secret('first');
    const racing = secretsManagerStore({ arn }, 60_000).open(async (version) => {
      await put('theirs');
      await version.replace(Buffer.from('ours'));
    });
    await expect(racing).rejects.toMatchObject({ code: 'Stale' });
    expect(await stored()).toBe('theirs');
  });
});

test('serve renews a certificate once, and goes on past the end of the old one', async () => {
  const { name, access } = await ageing({ days: 40 / 86_400 });
  const { validTo } = new X509Certificate(access.credentials.cert);
  const { folder, stored } = await inFile(
    kubeconfig({ edge: access }),
    {},
    { schedule: '*/2 * * * * *' },
  );
  const serve = await startServe([], { folder });
  try {
    await eventually('the old one has expired', () => Date.now() > Date.parse(validTo));
    const sweeps = serve.matching(/^swept/).length;
    expect(await serve.logged(/^swept/, sweeps + 2)).toMatchObject({ clusters: 1, failures: 0 });
    expect((await whoIs(accessIn(await stored()))).username).toBe(name);
    expect(await requestsBy(name)).toHaveLength(1);
  } finally {
    await serve.stop();
  }
});
