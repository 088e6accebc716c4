import { z, type ZodType } from 'zod';
import type { KeyPath } from '../../util/yaml.js';
import type { KubeError } from '../errors.js';
import { createScale } from '../weight.js';
import { kubeconfigError, parseKubeconfigYaml } from './kubeconfig-yaml.js';

const MEBIBYTE = 1024 * 1024;
/** Each context gets a copy of its cluster and its user, however many others share them. */
export const MAX_CONTEXTS_BYTES = 48 * MEBIBYTE;

/** A cluster, user or context. It is checked only when used, so that a bad one fails alone. */
export interface Entry {
  readonly file: string;
  read<T>(schema: ZodType<T>): T;
  /** An error that points at one of the entry's keys. */
  problem(path: KeyPath, cause: string): KubeError;
}

export interface Kubeconfig {
  readonly currentContext?: string;
  readonly clusters: ReadonlyMap<string, Entry>;
  readonly users: ReadonlyMap<string, Entry>;
  readonly contexts: ReadonlyMap<string, Entry>;
}

export const entryName = z.string();

const entries = z.array(z.looseObject({ name: entryName })).nullish();
const references = z.object({ cluster: z.unknown(), user: z.unknown() }).partial().catch({});
const outline = z.object({
  'current-context': entryName.nullish(),
  clusters: entries,
  users: entries,
  contexts: entries,
});

/** Throws `BadCredentials` with a file and line. No error quotes the text, which holds secrets. */
export function parseKubeconfig(text: string, file: string): Kubeconfig {
  const yaml = parseKubeconfigYaml(text, file);
  const problem = (path: KeyPath, cause: string): KubeError =>
    kubeconfigError(file, yaml.locate(path).line, cause);

  function read<T>(schema: ZodType<T>, value: unknown, base: KeyPath): T {
    const parsed = schema.safeParse(value);
    if (parsed.success) return parsed.data;
    const { path = [], message = 'invalid' } = parsed.error.issues[0] ?? {};
    const full = [...base, ...path];
    throw problem(full, `${z.core.toDotPath(full) || 'not a kubeconfig'}: ${message}`);
  }

  const top = read(outline, yaml.value ?? {}, []);

  const excess = firstPastLimit(top);
  if (excess >= 0) {
    throw problem(
      ['contexts', excess],
      `the contexts, each with its cluster and user, come to more than ${MAX_CONTEXTS_BYTES / MEBIBYTE} MiB; split the file, or shorten its long values`,
    );
  }

  function section(key: 'cluster' | 'user' | 'context'): Map<string, Entry> {
    const found = new Map<string, Entry>();
    top[`${key}s`]?.forEach((item, index) => {
      if (item.name === '') return;
      const base = [`${key}s`, index, key];
      const repeated = found.has(item.name);
      found.set(item.name, {
        file,
        read(schema) {
          if (repeated) throw problem(base.slice(0, 2), `a second ${key} is named "${item.name}"`);
          return read(schema, item[key] ?? {}, base);
        },
        problem: (path, cause) => problem([...base, ...path], cause),
      });
    });
    return found;
  }

  return {
    currentContext: top['current-context'] || undefined,
    clusters: section('cluster'),
    users: section('user'),
    contexts: section('context'),
  };
}

/** The index of the context that passes `MAX_CONTEXTS_BYTES`, or -1. */
function firstPastLimit(top: z.infer<typeof outline>): number {
  const byName = (list: typeof top.users): Map<unknown, unknown> =>
    new Map(list?.map((item) => [item.name, item]));
  const [clusters, users] = [byName(top.clusters), byName(top.users)];
  const weigh = createScale('the contexts', MAX_CONTEXTS_BYTES);
  return (top.contexts ?? []).findIndex((item) => {
    const { cluster, user } = references.parse(item.context);
    try {
      weigh([item, clusters.get(cluster), users.get(user)]);
      return false;
    } catch {
      return true;
    }
  });
}

/** kubectl's rule for a KUBECONFIG list: the first file to set a name wins. */
export function mergeKubeconfigs(configs: readonly Kubeconfig[]): Kubeconfig {
  const merged = (key: 'clusters' | 'users' | 'contexts'): Map<string, Entry> =>
    new Map(configs.toReversed().flatMap((config) => [...config[key]]));
  return {
    currentContext: configs.find((config) => config.currentContext)?.currentContext,
    clusters: merged('clusters'),
    users: merged('users'),
    contexts: merged('contexts'),
  };
}
