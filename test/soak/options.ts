import { randomInt } from 'node:crypto';
import { parseArgs } from 'node:util';

export interface Options {
  /** How long faults are injected. Starting and converging come on top. */
  readonly seconds: number;
  readonly seed: number;
  readonly sabotage: boolean;
}

/** Any less, and no CA would live long enough to be retired. */
const LEAST_SECONDS = 120;
const MOST_SECONDS = 6 * 3600;
const MOST_SEED = 2 ** 32 - 1;

function wholeNumber(name: string, text: string, least: number, most: number): number {
  if (/^\d+$/.test(text) && Number(text) >= least && Number(text) <= most) return Number(text);
  throw new Error(
    `${name} must be a whole number from ${least} to ${most}, not ${JSON.stringify(text)}`,
  );
}

export function readOptions(args: string[], env: NodeJS.ProcessEnv): Options {
  const { values } = parseArgs({
    args,
    options: {
      seconds: { type: 'string', default: env.SOAK_SECONDS || '180' },
      seed: { type: 'string', default: env.SOAK_SEED || String(randomInt(MOST_SEED)) },
      sabotage: { type: 'boolean', default: false },
    },
  });
  return {
    seconds: wholeNumber('--seconds or SOAK_SECONDS', values.seconds, LEAST_SECONDS, MOST_SECONDS),
    seed: wholeNumber('--seed or SOAK_SEED', values.seed, 0, MOST_SEED),
    sabotage: values.sabotage,
  };
}
