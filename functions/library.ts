/**
 * certrotor for a Node program, such as an operator that serves its own webhook.
 *
 * The types here are copies and not re-exports, so that what is inside stays free to change.
 *
 * @packageDocumentation
 */
import { loadFleet } from '../lib/clusters/fleet.js';
import type { Config } from '../lib/config/config.js';
import { loadConfig, parseConfig } from '../lib/config/load.js';
import type { Result as InnerResult } from '../lib/job/result.js';
import { worstFirst } from '../lib/report/summary.js';
import { untilReady } from '../lib/sweep/ready.js';
import { sweepAndRollOut } from '../lib/sweep/rollout/rollout.js';
import { collect } from '../lib/sweep/sweep.js';
import { orAbort } from '../lib/util/async.js';
import { messageOf, UsageError } from '../lib/util/errors.js';
import { formatDuration, MINUTE, systemClock as clock } from '../lib/util/time.js';

/** What {@link reconcile} and {@link ready} both take. */
export interface Options {
  /**
   * The path of a `certrotor.yaml`, or its content as plain data, checked in the same way. Paths in
   * a file are relative to it, and those in an object to the working folder. Without `clusters`,
   * the cluster is kubectl's current context, or the pod's own.
   */
  readonly config: string | object;
  /** Stops the call, which rejects with the signal's reason. That is safe at any point. */
  readonly signal?: AbortSignal | undefined;
}

/** What {@link ready} takes. */
export interface ReadyOptions extends Options {
  /** The certificate to wait for. The default is all that are listed. */
  readonly name?: string | undefined;
  /**
   * Also wait until this folder holds the certificate and its key, under any file names. It needs
   * exactly one certificate, in one cluster.
   */
  readonly certDir?: string | undefined;
  /** When to give up, in milliseconds. The default is five minutes, and the most is 24 days. */
  readonly timeout?: number | undefined;
}

/** The verdict on one thing in one cluster, as in the output of `-o json`. */
export interface Result {
  /** The cluster's name. */
  readonly cluster: string;
  /** `Certificate`, or `Cluster` for a source of clusters that is unreadable. More may be added. */
  readonly kind: string;
  /** The name in the configuration, or the one under which `discovery` found it. */
  readonly name: string;
  /** `Broken` and `Unreachable` are the failures. */
  readonly state: 'Healthy' | 'Due' | 'Rotating' | 'Broken' | 'Unreachable' | 'Unknown' | 'Skipped';
  /** A stable CamelCase code. */
  readonly reason: string;
  /** What was found and what to do, for people. Its wording may change. */
  readonly message: string;
  /** The earliest expiry on the way from the leaf to its CA, where there is a leaf. */
  readonly notAfter: Date | undefined;
  /** When a step that only waits for time can be taken, by another {@link reconcile}. */
  readonly resumeAt: Date | undefined;
  /** The writes that were made, in order. */
  readonly actions: readonly {
    /** `create`, `update` or `delete`. */
    readonly verb: string;
    /** Such as `Secret/shop/tls`. */
    readonly object: string;
    /** A stable CamelCase code. */
    readonly reason: string;
    /** The same, for people. */
    readonly message: string;
  }[];
}

/** Why a call failed, unless it was aborted. */
export class CertrotorError extends Error {
  override readonly name = 'CertrotorError';

  constructor(
    /** `InvalidInput`: no retry will help, and nothing was written. `NotReady`: the time ran out. */
    readonly code: 'InvalidInput' | 'NotReady',
    message: string,
    /** With `NotReady`, the last that was seen of each certificate. */
    readonly results: readonly Result[] = [],
  ) {
    super(message);
  }
}

/**
 * Issues, renews and repairs whatever needs it, once. Call it every few minutes: a CA rotation takes
 * more than one call. Any number of replicas may call it at the same time.
 *
 * @returns A result for each certificate in each cluster, worst first. One that is `Broken` or
 * `Unreachable` is a result too, and no rejection.
 * @throws A {@link CertrotorError} with the code `InvalidInput`.
 */
export function reconcile(options: Options): Promise<Result[]> {
  return withConfig(options, async (config, signal) => {
    const fleet = await orAbort(loadFleet(config, { env: process.env, clock }), signal);
    const results = await collect(sweepAndRollOut(fleet, { kind: 'reconcile' }, { signal }));
    signal.throwIfAborted();
    return published(results);
  });
}

/**
 * Resolves once the certificates are valid and every target trusts them, in every cluster that has
 * them. It never writes, and waits through an unreachable API server or a missing namespace.
 *
 * @example
 * ```ts
 * await reconcile({ config });
 * await ready({ config, name: 'shop', certDir: '/etc/webhook/certs' });
 * ```
 * @returns A result for each certificate in each cluster. One that is `Due` or `Rotating` is ready.
 * @throws A {@link CertrotorError} with the code `NotReady` or `InvalidInput`.
 */
export function ready(options: ReadyOptions): Promise<Result[]> {
  const { name, certDir, timeout = 5 * MINUTE } = options;
  return withConfig(options, async (config, signal) => {
    const request = { config, name, certDir, timeout };
    const { results, lacking } = await untilReady({ ...request, env: process.env, clock, signal });
    if (lacking === undefined) return published(results);
    const message = `not ready after ${formatDuration(timeout)}: ${lacking}`;
    throw new CertrotorError('NotReady', message, published(results));
  });
}

async function withConfig(
  { config, signal = new AbortController().signal }: Options,
  work: (config: Config, signal: AbortSignal) => Promise<Result[]>,
): Promise<Result[]> {
  signal.throwIfAborted();
  try {
    return await work(
      typeof config === 'string' ? await loadConfig(config) : check(config),
      signal,
    );
  } catch (error) {
    throw error instanceof UsageError ? new CertrotorError('InvalidInput', error.message) : error;
  }
}

function check(config: unknown): Config {
  if (typeof config !== 'object' || config === null || config instanceof URL)
    throw new UsageError(
      'config: give the path of a file, as a string, or its content as an object',
    );
  try {
    return parseConfig(JSON.stringify(config), 'config');
  } catch (error) {
    // The caller never saw this JSON, so a line and column in it would only mislead.
    throw new UsageError(messageOf(error).replace(/^config:\d+:\d+:/gm, 'config:'));
  }
}

function published(results: readonly InnerResult[]): Result[] {
  const date = (time?: number): Date | undefined => (time === undefined ? time : new Date(time));
  return worstFirst(results).map((result) => ({
    cluster: result.cluster,
    kind: result.kind,
    name: result.name,
    state: result.state,
    reason: result.reason,
    message: result.message,
    notAfter: date(result.notAfter),
    resumeAt: date(result.resumeAt),
    actions: result.actions.map(({ verb, object, reason, message }) => ({
      verb,
      object,
      reason,
      message,
    })),
  }));
}
