import { BUG } from '../../lib/util/errors.js';

/** The product did what it never may. No wait takes this for "not yet". */
export class Crash extends Error {}

/** Node's last line after an uncaught error, or certrotor's words for one that it caught. */
export function showsCrash(output: string): boolean {
  return /^Node\.js v\d|\bInternalError\b/m.test(output) || output.includes(BUG);
}
