// kubectl turns YAML 1.1 into JSON, and that into Go structs. This gives the values that they hold.

import { isMap, isScalar, type Scalar } from 'yaml';
import { type KeyPath, parseYaml, type Position, type YamlFile } from '../../util/yaml.js';
import { KubeError } from '../errors.js';
import { sanitised } from '../redact.js';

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

export function kubeconfigError(file: string, line: number, cause: string): KubeError {
  return new KubeError('BadCredentials', sanitised(`${file}:${line}: ${cause}`));
}

/** Throws `BadCredentials` with a file and line. */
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
