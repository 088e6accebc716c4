import { z, type ZodType } from 'zod';
import { type KeyPath, parseYaml, type Position } from '../../util/yaml.js';
import { KubeError } from '../errors.js';
import { sanitised } from '../redact.js';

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

/** YAML reads `name: 2024` as a number. */
export const entryName = z.union([z.string(), z.number().transform(String)]);

const entries = z.array(z.looseObject({ name: entryName })).nullish();
const outline = z.object({
  'current-context': entryName.nullish(),
  clusters: entries,
  users: entries,
  contexts: entries,
});

/** Throws `BadCredentials` with a file and line. No error quotes the text, which holds secrets. */
export function parseKubeconfig(text: string, file: string): Kubeconfig {
  const errorAt = ({ line }: Position, cause: string): KubeError =>
    new KubeError('BadCredentials', sanitised(`${file}:${line}: ${cause}`));
  const yaml = parseYaml(text, file, { confidential: true, errorAt });
  const problem = (path: KeyPath, cause: string): KubeError => errorAt(yaml.locate(path), cause);

  function read<T>(schema: ZodType<T>, value: unknown, base: KeyPath): T {
    const parsed = schema.safeParse(value);
    if (parsed.success) return parsed.data;
    const { path = [], message = 'invalid' } = parsed.error.issues[0] ?? {};
    const full = [...base, ...path];
    throw problem(full, `${z.core.toDotPath(full) || 'not a kubeconfig'}: ${message}`);
  }

  const top = read(outline, yaml.value ?? {}, []);

  function section(key: 'cluster' | 'user' | 'context'): Map<string, Entry> {
    const found = new Map<string, Entry>();
    top[`${key}s`]?.forEach((item, index) => {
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
