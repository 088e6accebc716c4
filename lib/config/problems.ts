import { z } from 'zod';
import { suggest } from '../util/words.js';
import type { KeyPath, YamlFile } from '../util/yaml.js';

const MOST_SHOWN = 100;

/** One thing wrong with the file. The message gives the cause, then what to do. */
export interface Problem {
  readonly path: KeyPath;
  readonly message: string;
}

const TYPE_NAMES: Readonly<Record<string, string>> = {
  string: 'text',
  boolean: 'true or false',
  array: 'a list, such as [a, b]',
  object: 'a mapping of keys to values',
  record: 'a mapping of keys to values',
};

/** Our wording for the faults that zod finds by itself. */
export function wording(issue: z.core.$ZodRawIssue): string | undefined {
  const { input } = issue;
  if (input === undefined) return 'is required; add it';
  if (input === null) return 'has no value; give it one, or remove it';
  if (issue.code === 'invalid_value') {
    const text = typeof input === 'string' ? input : '';
    return `${text ? `"${text}"` : 'this value'} is not allowed; ${suggest(text, issue.values.map(String))}`;
  }
  if (issue.code !== 'invalid_type') return undefined;
  const wanted = `must be ${TYPE_NAMES[issue.expected] ?? issue.expected}`;
  if (issue.expected !== 'string') return wanted;
  if (typeof input !== 'object') return `${wanted}; put it in quotes`;
  return `${wanted}, not ${Array.isArray(input) ? 'a list' : 'a mapping'}; write it as one string`;
}

export function problemsOf(
  issues: readonly z.core.$ZodIssue[],
  root: z.ZodType,
  base: KeyPath = [],
): Problem[] {
  return issues.flatMap((issue) => {
    const path = [...base, ...issue.path];
    switch (issue.code) {
      case 'unrecognized_keys': {
        const known = keysAt(root, path);
        return issue.keys.map((key) => ({
          path: [...path, key],
          message: `unknown key; ${suggest(key, known)}`,
        }));
      }
      case 'invalid_key':
        return problemsOf(issue.issues, root, path);
      case 'invalid_union': {
        // The form that the writer meant is the one whose type they got right.
        const meant = issue.errors.find((form) =>
          form.every(({ code, path }) => code !== 'invalid_type' || path.length > 0),
        );
        return problemsOf(
          meant ?? issue.errors[0] ?? [{ ...issue, code: 'custom', path: [] }],
          root,
          path,
        );
      }
      default:
        return [{ path, message: issue.message }];
    }
  });
}

/** The keys that the schema allows in the mapping at this path. */
function keysAt(schema: unknown, path: KeyPath): string[] {
  const [step, ...rest] = path;
  if (schema instanceof z.ZodOptional || schema instanceof z.ZodNullable)
    return keysAt(schema.unwrap(), path);
  if (schema instanceof z.ZodArray) return keysAt(schema.element, rest);
  if (schema instanceof z.ZodUnion) return schema.options.flatMap((form) => keysAt(form, path));
  if (!(schema instanceof z.ZodObject)) return [];
  return step === undefined ? Object.keys(schema.shape) : keysAt(schema.shape[String(step)], rest);
}

/** One `file:line:column: key: message` a line, in the order of the file. */
export function formatProblems(problems: readonly Problem[], yaml: YamlFile, file: string): string {
  // A fault in `defaults` is found once for each certificate.
  const distinct = new Map(problems.map((problem) => [sentence(problem), problem.path]));
  const lines = [...distinct]
    .slice(0, MOST_SHOWN)
    .map(([text, path]) => ({ text, ...yaml.locate(path) }))
    .sort((a, b) => a.line - b.line || a.column - b.column)
    .map(({ line, column, text }) => `${file}:${line}:${column}: ${text}`);
  if (distinct.size > MOST_SHOWN) lines.push(`${file}: and ${distinct.size - MOST_SHOWN} more`);
  return lines.join('\n');
}

function sentence({ path, message }: Problem): string {
  return `${z.core.toDotPath(path) || 'the file'}: ${message}`.replaceAll('\n', '\\n');
}
