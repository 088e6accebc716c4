import { isMap, isScalar, type Scalar } from 'yaml';
import { z, type ZodType } from 'zod';
import { type KeyPath, parseYaml, type Position, type YamlFile } from '../../util/yaml.js';
import { KubeError } from '../errors.js';
import { sanitised } from '../redact.js';
import { createScale } from '../weight.js';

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

const TAG = 'tag:yaml.org,2002:';
const NULL = /^(~|null|Null|NULL|)$/;
const TRUE = /^(y|Y|yes|Yes|YES|true|True|TRUE|on|On|ON)$/;
const FALSE = /^(n|N|no|No|NO|false|False|FALSE|off|Off|OFF)$/;
const NUMBER = /^([-+]?)(0[box][\da-f]+|(?:\.\d+|\d+(?:\.\d*)?)(?:e[-+]?\d+)?)$/i;

/** The only fields that are not text. What is in an `extension` may be anything. */
const SWITCHES: readonly unknown[] = [
  'insecure-skip-tls-verify',
  'disable-compression',
  'provideClusterInfo',
];
/** What Go makes of a null in each list, and of the keys that an item leaves out. */
const BLANK_ITEMS = new Map<string, object>([
  ['clusters', { name: '' }],
  ['contexts', { name: '' }],
  ['users', { name: '' }],
  ['extensions', { name: '' }],
  ['env', { name: '', value: '' }],
]);

const SECTIONS = ['clusters', 'contexts', 'users'];
const CONTEXTS_KEY = /^\ufeff?contexts:|"contexts"\s*:/gm;
/** YAML forbids them, but the library does not. As JSON, a token of them is six times as long. */
const CONTROL_CHARACTER = /[^\t\n\r -\uffff]/;
const JOINED =
  'several kubeconfigs are joined in this file, and kubectl would read only one; keep them as separate files in a folder, or merge them with kubectl config view --flatten';

function kubeconfigError(file: string, line: number, cause: string): KubeError {
  return new KubeError('BadCredentials', sanitised(`${file}:${line}: ${cause}`));
}

/**
 * kubectl turns YAML 1.1 into JSON, and that into Go structs. This gives the values that they hold.
 * Throws `BadCredentials` with a file and line.
 */
export function parseKubeconfigYaml(text: string, file = 'the kubeconfig'): YamlFile {
  // Joined files fail as a second document, a repeated key or bad syntax, by their format.
  const errorAt = ({ line }: Position, cause: string): KubeError => {
    const [, second] = text.matchAll(CONTEXTS_KEY);
    return kubeconfigError(file, line, second ? JOINED : cause);
  };
  const yaml = parseYaml(text, file, { asKubectl: scalarAt, errorAt });
  const repeated = repeatedSection(yaml.nodeAt([]));
  if (repeated) throw errorAt(yaml.locate([repeated]), `"${repeated}" is given twice; keep one`);
  const control = text.search(CONTROL_CHARACTER);
  if (control >= 0) {
    const line = text.slice(0, control).split('\n').length;
    throw kubeconfigError(file, line, 'a control character; remove it');
  }
  // A copy, since each piece of a text keeps the whole text in memory.
  return { ...yaml, value: structuredClone(withoutNulls(yaml.value)) };
}

/** kubectl takes the last of a repeated key, which here would drop clusters without a word. */
function repeatedSection(root: unknown): string | undefined {
  const keys = isMap(root) ? root.items.map(({ key }) => isScalar(key) && key.value) : [];
  return SECTIONS.find((name) => keys.indexOf(name) !== keys.lastIndexOf(name));
}

function scalarAt({ source = '', tag, type }: Scalar, path: KeyPath): unknown {
  if (tag === `${TAG}binary`) return Buffer.from(source, 'base64').toString();
  const isTyped = tag
    ? ['null', 'bool', 'int', 'float'].some((name) => tag === TAG + name)
    : type === 'PLAIN';
  if (!isTyped) return source;
  if (NULL.test(source)) return null;
  // kubectl refuses a name such as 2024 or `no`, though its meaning is clear.
  if (!SWITCHES.includes(path.at(-1)) && !path.includes('extension')) return source;
  if (TRUE.test(source) || FALSE.test(source)) return TRUE.test(source);
  return numberIn(source) ?? source;
}

function numberIn(source: string): number | undefined {
  if (!/^[-+.\d][-+.\w]{0,99}$/.test(source)) return undefined;
  const [, sign, digits] = NUMBER.exec(source.replaceAll('_', '')) ?? [];
  const size = Number(digits?.replace(/^0(?=[0-7]+$)/, '0o'));
  if (!Number.isFinite(size)) return undefined;
  return sign === '-' ? 0 - size : size;
}

function withoutNulls(value: unknown, key = ''): unknown {
  if (typeof value !== 'object' || value === null || key === 'extension') return value;
  if (!Array.isArray(value)) {
    const given = Object.entries(value).filter(([, each]) => each !== null);
    return Object.fromEntries(given.map(([name, each]) => [name, withoutNulls(each, name)]));
  }
  const blank = BLANK_ITEMS.get(key);
  return value.map((item: unknown) => {
    const filled = withoutNulls(item);
    return blank && typeof filled === 'object' ? { ...blank, ...filled } : (filled ?? '');
  });
}
