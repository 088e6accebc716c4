import { z } from 'zod';
import { parseServerGlob } from '../kube/auth/server-glob.js';
import { UsageError } from '../util/errors.js';
import type { SecretRef } from '../util/secret.js';
import { isLabelKey, isLabelValue } from '../util/selector.js';
import { formatDuration, parseDuration, type RenewBefore, SECOND } from '../util/time.js';

type Field<T> = z.ZodType<T, string>;

/** Text read by a parser, whose `UsageError` becomes the complaint about that key. */
export function parsedBy<T>(parse: (text: string) => T, text = z.string()): Field<T> {
  return text.transform((value, context) => {
    try {
      return parse(value);
    } catch (error) {
      if (!(error instanceof UsageError)) throw error;
      const quotesKey = value.includes('PRIVATE KEY') && error.message.includes('-----');
      context.addIssue({
        code: 'custom',
        message: quotesKey ? 'is a private key, which does not belong in this file' : error.message,
      });
      return z.NEVER;
    }
  });
}

/** Putting a bare number in quotes, the usual advice for text, would not help here. */
function textWithUnit(units: readonly string[]): z.ZodString {
  return z.string({
    error: ({ input }) =>
      typeof input === 'number'
        ? `${input} has no unit; write ${units.map((unit) => `${input}${unit}`).join(' or ')}`
        : undefined,
  });
}

function durationWithin(text: string, least: number, most = Infinity): number {
  const milliseconds = parseDuration(text);
  if (milliseconds < least)
    throw new UsageError(`${text} is too short; the least is ${formatDuration(least)}`);
  if (milliseconds > most)
    throw new UsageError(`${text} is too long; the most is ${formatDuration(most)}`);
  return milliseconds;
}

export function duration(least: number, most?: number): Field<number> {
  return parsedBy((text) => durationWithin(text, least, most), textWithUnit(['s', 'm', 'h', 'd']));
}

function parseRenewBefore(text: string): RenewBefore {
  if (!text.includes('%')) return { milliseconds: durationWithin(text, SECOND) };
  const percent = Number(/^(\d+(?:\.\d+)?) ?%$/.exec(text.trim())?.[1]);
  if (percent > 0 && percent < 100) return { fraction: percent / 100 };
  throw new UsageError(
    `"${text}" must be a share of the duration above 0% and below 100%, such as 33%`,
  );
}

export const renewBefore = parsedBy(parseRenewBefore, textWithUnit(['%', 'h', 'd']));

export const serverGlob = parsedBy((given) => (parseServerGlob(given), given));

const LABEL_RULE = 'use up to 63 letters and digits, with - _ or . between them';

export const labels = z.record(
  z.string().refine(isLabelKey, `not a label key; ${LABEL_RULE}`),
  z.string().refine(isLabelValue, `not a label value; ${LABEL_RULE}`),
);

/** Complains about one key of the mapping that is being refined, or about the whole of it. */
export function refuser(context: z.RefinementCtx): (message: string, ...path: string[]) => void {
  return (message, ...path) => context.addIssue({ code: 'custom', message, path });
}

/** The one key that says what kind of source an entry is. None, or two, is refused. */
export function soleKind<Kind extends string>(
  fields: Readonly<Partial<Record<Kind, unknown>>>,
  kinds: readonly Kind[],
  refuse: ReturnType<typeof refuser>,
): Kind | undefined {
  const [kind, second] = kinds.filter((key) => fields[key] !== undefined);
  if (!kind) refuse(`names no source; add one of ${kinds.join(', ')}`);
  else if (second) refuse(`cannot share an entry with ${kind}; start a new one with "-"`, second);
  return second ? undefined : kind;
}

/** For a list whose entries are names, or have one. */
export function distinctNames(
  noun: string,
): (entries: readonly (string | { name: string })[], context: z.RefinementCtx) => void {
  return (entries, context) => {
    const names = entries.map((entry) => (typeof entry === 'string' ? entry : entry.name));
    for (const [index, name] of names.entries()) {
      if (names.indexOf(name) === index) continue;
      const message = `"${name}" is the name of an earlier ${noun}; choose another`;
      context.addIssue({ code: 'custom', message, path: [index, 'name'] });
    }
  };
}

const SECRET_RULE = 'must be {env: NAME} or {file: PATH}; the secret itself does not belong here';

export const secretRef = z
  .strictObject(
    {
      env: z
        .string()
        .regex(/^[A-Za-z_]\w*$/, 'must be the name of an environment variable')
        .optional()
        .describe('The environment variable that holds it.'),
      file: z
        .string()
        .min(1, 'is empty; give it a value')
        .optional()
        .describe('The file that holds it, relative to this file.'),
    },
    { error: ({ code }) => (code === 'invalid_type' ? SECRET_RULE : undefined) },
  )
  .refine(({ env, file }) => (env === undefined) !== (file === undefined), SECRET_RULE);

export function resolveSecret(
  { env = '', file }: z.output<typeof secretRef>,
  resolvePath: (path: string) => string,
): SecretRef {
  return file ? { file: resolvePath(file) } : { env };
}
