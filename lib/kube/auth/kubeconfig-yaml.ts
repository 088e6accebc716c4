// kubectl turns YAML 1.1 into JSON, and that into Go structs. This gives the values that they hold.

import type { Scalar } from 'yaml';
import { type KeyPath, parseYaml, type YamlFile, type YamlOptions } from '../../util/yaml.js';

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

export function parseKubeconfigYaml(text: string, errorAt?: YamlOptions['errorAt']): YamlFile {
  const yaml = parseYaml(text, 'the kubeconfig', { asKubectl: scalarAt, errorAt });
  // A copy, since each piece of a text keeps the whole text in memory.
  return { ...yaml, value: structuredClone(withoutNulls(yaml.value)) };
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
