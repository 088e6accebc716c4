import { UsageError } from './errors.js';

export type Labels = Readonly<Record<string, string>>;

export type Requirement = { readonly key: string } & (
  | { readonly operator: 'exists' | 'absent' }
  | { readonly operator: 'in' | 'notin'; readonly values: readonly string[] }
  | { readonly operator: '<' | '>'; readonly bound: bigint }
);

/** A Kubernetes label selector. Every requirement must hold, so an empty one matches everything. */
export type Selector = readonly Requirement[];

const LABEL_NAME = /^[a-z\d]([\w.-]{0,61}[a-z\d])?$/i;
const LABEL_PREFIX = /^[a-z\d]([a-z\d-]*[a-z\d])?(\.[a-z\d]([a-z\d-]*[a-z\d])?)*$/;
const INTEGER = /^\d{1,19}$/;

export function isLabelKey(key: string): boolean {
  const slash = key.indexOf('/');
  if (slash === -1) return LABEL_NAME.test(key);
  return (
    slash <= 253 && LABEL_PREFIX.test(key.slice(0, slash)) && LABEL_NAME.test(key.slice(slash + 1))
  );
}

export function isLabelValue(value: string): boolean {
  return value === '' || LABEL_NAME.test(value);
}

/** Reads what `kubectl --selector` reads. Throws a `UsageError` that quotes the part at fault. */
export function parseSelector(text: string): Selector {
  if (text.trim() === '') return [];
  const parts: string[] = [];
  let part = '';
  let inSet = false;
  for (const character of text) {
    if (character === '(' || character === ')') inSet = character === '(';
    if (character === ',' && !inSet) {
      parts.push(part);
      part = '';
    } else part += character;
  }
  return [...parts, part].map((each) => parseRequirement(each.trim()));
}

function parseRequirement(text: string): Requirement {
  if (text.startsWith('!')) return { key: labelKey(text.slice(1).trim()), operator: 'absent' };

  const [, name, rest] = /^([^\s=!<>()]+)\s*(.*)$/s.exec(text) ?? [];
  if (name === undefined || rest === undefined) throw notARequirement(text);
  const key = labelKey(name);
  if (rest === '') return { key, operator: 'exists' };

  const [, operator, operand = ''] = /^(==?|!=|<|>|in|notin)\s*(.*)$/s.exec(rest) ?? [];
  switch (operator) {
    case '=':
    case '==':
      return { key, operator: 'in', values: [labelValue(operand)] };
    case '!=':
      return { key, operator: 'notin', values: [labelValue(operand)] };
    case '<':
    case '>':
      if (!INTEGER.test(operand))
        throw new UsageError(`"${text}" must compare with a whole number`);
      return { key, operator, bound: BigInt(operand) };
    case 'in':
    case 'notin': {
      if (!operand.startsWith('(') || !operand.endsWith(')')) throw notARequirement(text);
      const values = operand.slice(1, -1).split(',');
      return { key, operator, values: values.map((value) => labelValue(value.trim())) };
    }
    default:
      throw notARequirement(text);
  }
}

function notARequirement(text: string): UsageError {
  return new UsageError(
    `"${text}" is not a label requirement; write key=value, key!=value, key in (a,b), key notin (a,b), key or !key, with commas between them`,
  );
}

function labelKey(text: string): string {
  if (isLabelKey(text)) return text;
  throw new UsageError(`"${text}" is not a label key; a selector looks like env=prod,tier!=edge`);
}

function labelValue(text: string): string {
  if (isLabelValue(text)) return text;
  throw new UsageError(`"${text}" is not a label value; a selector looks like env=prod,tier!=edge`);
}

/** No selector matches everything. */
export function matchesSelector(selector: Selector | undefined, labels: Labels): boolean {
  return (selector ?? []).every((requirement) =>
    holds(
      requirement,
      Object.hasOwn(labels, requirement.key) ? labels[requirement.key] : undefined,
    ),
  );
}

function holds(requirement: Requirement, value: string | undefined): boolean {
  switch (requirement.operator) {
    case 'exists':
      return value !== undefined;
    case 'absent':
      return value === undefined;
    case 'in':
      return value !== undefined && requirement.values.includes(value);
    case 'notin':
      return value === undefined || !requirement.values.includes(value);
    case '<':
      return value !== undefined && INTEGER.test(value) && BigInt(value) < requirement.bound;
    case '>':
      return value !== undefined && INTEGER.test(value) && BigInt(value) > requirement.bound;
  }
}

/** True only when no set of labels can match both. */
export function areDisjoint(first: Selector = [], second: Selector = []): boolean {
  const all = [...first, ...second];
  return all.some(({ key }) => !isSatisfiable(all.filter((other) => other.key === key)));
}

/** For requirements on one key. */
function isSatisfiable(requirements: readonly Requirement[]): boolean {
  const allows = (value: string | undefined): boolean =>
    requirements.every((requirement) => holds(requirement, value));

  let lowest = 0n;
  for (const requirement of requirements) {
    if (requirement.operator === 'in') return requirement.values.some(allows);
    if (requirement.operator === 'absent') return allows(undefined);
    if (requirement.operator === '>' && requirement.bound >= lowest)
      lowest = requirement.bound + 1n;
  }
  // `notin` rules out a few values of endlessly many, so only the bounds can still clash.
  return requirements.every((each) => each.operator !== '<' || lowest < each.bound);
}

/** The selector that asks for all these labels. */
export function labelSelectorOf(labels: Labels): string {
  return Object.entries(labels)
    .map((pair) => pair.join('='))
    .join();
}
