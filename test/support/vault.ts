// A real Vault in dev mode, set up by the commands in docs/reference/issuers.md.
import { execFile } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { mkdtemp, readFile } from 'node:fs/promises';
import { delimiter, join } from 'node:path';
import { promisify } from 'node:util';
import { call } from '../../lib/util/http.js';
import type { Json } from './cluster/client.js';
import { eventually } from './eventually.js';
import { ROOT } from './programs/cache.js';
import { condaBin, WITH_CONDA } from './programs/conda.js';
import { obtain } from './programs/obtain.js';
import { freePort, startDaemon } from './programs/processes.js';

export type Vault = Awaited<ReturnType<typeof startVault>>;

export const vaultBin = () =>
  obtain({ name: 'Vault', advice: WITH_CONDA }, [() => condaBin(['vault'])]);

/** It also takes the port after its own, which may be in use. */
async function launch(bin: string, folder: string, root: string, tls: boolean) {
  for (let attempt = 1; ; attempt++) {
    const host = `127.0.0.1:${await freePort()}`;
    const mode = tls ? ['-dev-tls', `-dev-tls-cert-dir=${folder}`] : ['-dev'];
    const flags = [`-dev-root-token-id=${root}`, `-dev-listen-address=${host}`];
    const args = ['server', ...mode, '-dev-no-store-token', ...flags];
    const daemon = startDaemon(join(bin, 'vault'), args, join(folder, `${attempt}.log`));
    const log = () => readFile(join(folder, `${attempt}.log`), 'utf8');
    await eventually(
      'Vault is up',
      async () => !daemon.running() || /Root Token/.test(await log()),
    );
    if (daemon.running())
      return { daemon, host, unsealKey: /Unseal Key: (\S+)/.exec(await log())?.[1] };
    if (attempt === 5) throw new Error(`Vault did not start\n${daemon.output()}`);
  }
}

/** Its mount `pki` has an intermediate, under a root in a mount of its own. */
export async function startVault(parent: string, { tls = false } = {}) {
  const bin = await vaultBin();
  const folder = await mkdtemp(join(parent, 'vault-'));
  const rootToken = randomUUID();
  const { daemon, host, unsealKey } = await launch(bin, folder, rootToken, tls);
  const address = `${tls ? 'https' : 'http'}://${host}`;
  const caFile = tls ? join(folder, 'vault-ca.pem') : undefined;
  const ca = caFile && (await readFile(caFile, 'utf8'));

  /** With a body it writes. */
  async function api(path: string, body?: object): Promise<Json> {
    const { status, body: reply } = await call(new URL(`${address}/v1/${path}`), {
      headers: { 'x-vault-token': rootToken },
      body: body && JSON.stringify(body),
      ca,
      signal: AbortSignal.timeout(60_000),
    });
    if (status >= 300) throw new Error(`Vault answered ${path} with ${status}: ${reply}`);
    return JSON.parse(String(reply) || '{}');
  }

  let roots = 0;
  /** The mount of the latest root, and its certificate. */
  let root = { mount: '', pem: '' };
  async function newRoot(): Promise<string> {
    const mount = `root-${++roots}`;
    await api(`sys/mounts/${mount}`, { type: 'pki', config: { max_lease_ttl: '87600h' } });
    const made = { common_name: mount, key_type: 'ec', ttl: '87600h' };
    const { data } = await api(`${mount}/root/generate/internal`, made);
    root = { mount, pem: `${data.certificate}\n` };
    return root.pem;
  }

  /** Under the latest root. It becomes the mount's default. */
  async function newIntermediate(ttl = '43800h') {
    const common_name = `intermediate-${randomUUID()}`;
    const request = { common_name, key_type: 'ec' };
    const { csr } = (await api('pki/intermediate/generate/internal', request)).data;
    const { data } = await api(`${root.mount}/root/sign-intermediate`, { csr, ttl, common_name });
    const certificate = `${data.certificate}\n${root.pem}`;
    const { mapping } = (await api('pki/intermediate/set-signed', { certificate })).data;
    const id = Object.keys(mapping).find((issuer) => mapping[issuer]) ?? '';
    await api('pki/config/issuers', { default: id });
    return { id, pem: `${data.certificate}\n` };
  }

  await api('sys/mounts/pki', { type: 'pki' });
  const first = { root: await newRoot(), intermediate: await newIntermediate() };
  const manual = await readFile(join(ROOT, 'docs/reference/issuers.md'), 'utf8');
  const commands = /```sh\n(vault write [^`]+)```/.exec(manual)?.[1] ?? 'exit 1';
  await promisify(execFile)('/bin/sh', ['-ec', commands], {
    env: {
      PATH: bin + delimiter + process.env.PATH,
      HOME: folder,
      VAULT_ADDR: address,
      VAULT_TOKEN: rootToken,
      VAULT_CACERT: caFile,
    },
  });

  return {
    address,
    caFile,
    first,
    api,
    newRoot,
    newIntermediate,
    /** Keeps the role's other fields. */
    async changeRole(fields: object): Promise<void> {
      await api('pki/roles/webhooks', { ...(await api('pki/roles/webhooks')).data, ...fields });
    },
    /** It has the documented policy, and not even the default one besides. */
    async token(fields: object = {}): Promise<string> {
      const request = { policies: ['certrotor'], no_default_policy: true, ...fields };
      return (await api('auth/token/create', request)).auth.client_token;
    },
    seal: () => api('sys/seal', {}),
    async unseal(): Promise<void> {
      await api('sys/unseal', { key: unsealKey });
      await eventually('Vault serves again', () => api('pki/roles/webhooks'));
    },
    stop: daemon.stop,
  };
}
