// When `serve` loads its configuration again. The file's content is polled: no watch of the file
// system sees a rename, a swap of links and a write over the network alike.

import { stat } from 'node:fs/promises';
import type { Logger } from 'pino';
import { MAX_BYTES } from '../../lib/config/load.js';
import { redact } from '../../lib/kube/redact.js';
import { describeFailure, UsageError } from '../../lib/util/errors.js';
import { readBytes } from '../../lib/util/text.js';
import { SECOND } from '../../lib/util/time.js';
import { digest } from '../../lib/util/values.js';
import type { Host } from '../cli/command.js';

const POLL = SECOND;
/** The fault may be in something that the file names, such as a Secret that is mounted later. */
const RETRY_AFTER = 30 * SECOND;
const UNREADABLE = 'unreadable';
const NOT_A_FILE = 'not a file';

export interface FollowOptions extends Pick<Host, 'clock' | 'signal' | 'onHangUp'> {
  readonly log: Logger;
  readonly onOutcome: (isInForce: boolean) => void;
}

export interface FollowedFile {
  /** One reload at a time, until the signal aborts. What `load` gives may be dropped unused. */
  reloadOnChange<T>(load: () => Promise<T>, use: (loaded: T) => Promise<void>): Promise<void>;
}

/** Call it before the first load, so that no change or SIGHUP during that is missed. */
export async function followFile(file: string, options: FollowOptions): Promise<FollowedFile> {
  const { clock, signal, onHangUp, log, onOutcome } = options;
  let isAsked = false;
  onHangUp?.(() => (isAsked = true));
  let tried = await versionOf(file);
  let refusal: { readonly cause: string; readonly retryAt: number } | undefined;

  async function reload<T>(
    version: string,
    load: () => Promise<T>,
    use: (loaded: T) => Promise<void>,
  ): Promise<void> {
    const told = isAsked || version !== tried ? undefined : refusal?.cause;
    isAsked = false;
    // A second read of a pipe would give nothing, or never end.
    const loading =
      version === NOT_A_FILE
        ? Promise.reject(new UsageError(`${file} is not a regular file`))
        : load();
    const [outcome] = await Promise.allSettled([loading]);
    // What was read may be neither version, so it is read again once the file has settled.
    const hasChanged = (await versionOf(file)) !== version;
    tried = hasChanged ? '' : version;
    if (hasChanged || signal.aborted) return;

    onOutcome(outcome.status === 'fulfilled');
    if (outcome.status === 'fulfilled') {
      refusal = undefined;
      return use(outcome.value);
    }
    const cause = redact(describeFailure(outcome.reason));
    refusal = { cause, retryAt: clock.now() + RETRY_AFTER };
    if (cause !== told)
      log.error({ file }, `the configuration was refused, and the last good one goes on: ${cause}`);
  }

  return {
    async reloadOnChange(load, use) {
      for (let last = tried; ;) {
        await clock.sleep(POLL, signal).catch(() => undefined);
        if (signal.aborted) return;
        const version = await versionOf(file);
        const isDue = isAsked || version !== tried || clock.now() >= (refusal?.retryAt ?? Infinity);
        // The same twice running, or it may be in the middle of being written.
        if (isDue && version === last) await reload(version, load, use);
        last = version;
      }
    },
  };
}

async function versionOf(file: string): Promise<string> {
  try {
    return (await stat(file)).isFile() ? digest(await readBytes(file, MAX_BYTES)) : NOT_A_FILE;
  } catch {
    return UNREADABLE;
  }
}
