import { mkdtemp, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { parse, stringify } from 'yaml';
import { runCli } from './cli.js';
import { type Access, type Client, decode, type Json } from './cluster/client.js';
import { writeKubeconfig } from './cluster/kubeconfig.js';
import { Crash } from './crash.js';

const RBAC = '/apis/rbac.authorization.k8s.io/v1';
const COLLECTIONS = [
  ...['namespaces', 'serviceaccounts', 'secrets'].map((plural) => `/api/v1/${plural}`),
  ...['roles', 'rolebindings', 'clusterroles', 'clusterrolebindings'].map((it) => `${RBAC}/${it}`),
  '/apis/apiextensions.k8s.io/v1/customresourcedefinitions',
  '/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations',
  '/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations',
];

/** Every object of the kinds that certrotor makes or marks, with its marks or else its version. */
export async function census(admin: Client, by: 'marks' | 'version' = 'marks'): Promise<string[]> {
  const lists = await Promise.all(COLLECTIONS.map((path) => admin.get(path)));
  return lists.flatMap(({ kind, items }) =>
    items.map(({ metadata }: Json) => {
      const keys = Object.keys({ ...metadata.labels, ...metadata.annotations });
      const marks = keys.filter((key) => key.includes('certrotor'));
      const detail = by === 'marks' ? marks : metadata.resourceVersion;
      return `${kind} ${metadata.namespace ?? ''}/${metadata.name} ${detail}`;
    }),
  );
}

/** The kubeconfig in one of a hub's Secrets. */
export async function storedIn(hub: Client, namespace: string, name: string) {
  const { metadata, data } = await hub.get(`/api/v1/namespaces/${namespace}/secrets/${name}`);
  const text = decode(data.value);
  return { labels: metadata.labels, text, token: parse(text).users[0].user.token as string };
}

/** Someone with these contexts in kubectl, of which the first is current, and a certrotor.yaml. */
export async function administrator(
  parent: string,
  contexts: Record<string, Access>,
  config: object,
) {
  const folder = await mkdtemp(join(parent, 'administrator-'));
  const env = { KUBECONFIG: join(folder, 'admin') };
  const secrets = Object.values(contexts).flatMap(({ credentials }) =>
    'token' in credentials ? credentials.token : credentials.key,
  );
  const useContexts = (given: Record<string, Access>) => writeKubeconfig(env.KUBECONFIG, given);
  const configure = (given: object) => writeFile(join(folder, 'certrotor.yaml'), stringify(given));
  await Promise.all([useContexts(contexts), configure(config)]);

  /** `command` is split at spaces. */
  async function print(command: string, clockAhead = 0) {
    const exit = await runCli(command.split(' '), { folder, env, clockAhead });
    const said = exit.stdout + exit.stderr;
    if (/eyJ[\w-]{20}/.test(said) || secrets.some((secret) => said.includes(secret)))
      throw new Crash(`${command} printed a credential`);
    return exit;
  }

  async function run(command: string, clockAhead = 0) {
    const exit = await print(`${command} -o json`, clockAhead);
    const results: Json[] = exit.stdout ? JSON.parse(exit.stdout).results : [];
    const of = (cluster: string, name?: string): Json =>
      results.find((each) => each.cluster === cluster && (!name || each.name === name));
    const writes = results.flatMap(({ cluster, actions }) =>
      actions.map(({ verb, object }: Json) => `${cluster} ${verb} ${object}`),
    );
    return { ...exit, results, of, writes };
  }

  async function succeed(command: string, clockAhead = 0) {
    const outcome = await run(command, clockAhead);
    if (outcome.code === 0) return outcome;
    throw new Error(`${command} exited ${outcome.code}\n${outcome.stdout}${outcome.stderr}`);
  }
  return { folder, useContexts, configure, print, run, succeed };
}
