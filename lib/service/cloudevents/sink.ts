// Knative's default Broker answers only when its subscribers have, retries included, and gives up on
// an event whose sender hangs up. So a slow answer is waited for, and is never a reason to send again.

import { setMaxListeners } from 'node:events';
import type { CloudEvent } from 'cloudevents';
import pLimit from 'p-limit';
import { z } from 'zod';
import type { Environment } from '../../kube/auth/credentials.js';
import { endsWithin, retry } from '../../util/async.js';
import { messageOf, UsageError } from '../../util/errors.js';
import { SECOND } from '../../util/time.js';
import type { Service } from '../service.js';
import { call } from '../../util/http.js';
import { readSecret } from './tokens.js';

const CONCURRENCY = 16;
const PAUSES = [100, 400];
/** An answer that takes longer is taken to be waiting for a subscriber. */
const SLOW_ANSWER = 2 * SECOND;

export type Event = CloudEvent<unknown>;

export interface Undelivered {
  readonly cause: string;
  /** The sink kept the event for a while, so a subscriber may have acted on it. */
  readonly held: boolean;
}

class DeliveryError extends Error {
  constructor(
    message: string,
    readonly held: boolean,
    readonly isTransient: boolean,
  ) {
    super(message);
  }
}

/** Resolves with an entry for each event that was not delivered. Never rejects. */
export type Sink = (events: readonly Event[], deadline: AbortSignal) => Promise<Undelivered[]>;

/** Undefined when no sink is set. Throws a `UsageError` if the environment's is not usable. */
export function createSink({ config, clock }: Service, env: Environment): Sink | undefined {
  const { sink, sinkToken } = config.events ?? {};
  const address = env.K_SINK || sink;
  if (!address) return undefined;
  if (!/^https?:/i.test(address) || !URL.canParse(address))
    throw new UsageError('K_SINK must be a URL that starts with http:// or https://');
  const url = new URL(address);
  const ca = env.K_CA_CERTS || undefined;
  const overrides = readOverrides(env.K_CE_OVERRIDES);
  const limit = pLimit(CONCURRENCY);

  async function deliver(event: Event, signal: AbortSignal): Promise<Undelivered[]> {
    const body = JSON.stringify({ ...event.toJSON(), ...overrides, cluster: event.cluster });
    if (signal.aborted) return [{ cause: 'the deadline passed', held: false }];
    try {
      await retry(() => attempt(body, signal), pauseAfter, { clock, signal });
      return [];
    } catch (error) {
      return [{ cause: messageOf(error), held: error instanceof DeliveryError && error.held }];
    }
  }

  async function attempt(body: string, signal: AbortSignal): Promise<void> {
    const sentAt = clock.now();
    const outcome = await post(body, signal).catch(messageOf);
    const held = signal.aborted || clock.now() - sentAt >= SLOW_ANSWER;
    if (typeof outcome === 'string') throw new DeliveryError(outcome, held, true);
    if (outcome < 200 || outcome >= 300)
      throw new DeliveryError(`${url.host} answered ${outcome}`, held, isWorthRetrying(outcome));
  }

  async function post(body: string, signal: AbortSignal): Promise<number> {
    // Structured mode, since a cluster's name need not be fit for a header.
    const type = { 'content-type': 'application/cloudevents+json; charset=utf-8' };
    const headers = { ...type, ...(await authorization()) };
    return (await call(url, { headers, body, ca, signal })).status;
  }

  /** Read each time, since the kubelet replaces a projected token before it expires. */
  async function authorization(): Promise<{ authorization?: string }> {
    try {
      return sinkToken ? { authorization: `Bearer ${await readSecret(sinkToken, env)}` } : {};
    } catch (error) {
      throw new Error(`events.sinkToken: ${messageOf(error)}`, { cause: error });
    }
  }

  return async (events, deadline) => {
    setMaxListeners(0, deadline);
    const deliveries: Promise<Undelivered[]>[] = [];
    // A delivery that is held gives up its turn, or a few slow clusters would starve the rest.
    await limit.map(events, (event) => {
      const delivery = deliver(event, deadline);
      deliveries.push(delivery);
      return endsWithin(delivery, SLOW_ANSWER);
    });
    return (await Promise.all(deliveries)).flat();
  };
}

function pauseAfter(error: unknown, failures: number): number | undefined {
  return error instanceof DeliveryError && error.isTransient && !error.held
    ? PAUSES[failures - 1]
    : undefined;
}

function isWorthRetrying(status: number): boolean {
  return status >= 500 || [404, 408, 409, 429].includes(status);
}

const CORE_ATTRIBUTES = /^(specversion|id|source|type|subject|time|data|datacontenttype)$/;
const extensionName = z
  .string()
  .regex(/^[a-z\d]+$/i)
  .toLowerCase()
  .refine((name) => !CORE_ATTRIBUTES.test(name));
const ceOverrides = z.object({ extensions: z.record(extensionName, z.string()).nullish() });

function readOverrides(text: string | undefined): Readonly<Record<string, string>> {
  try {
    return ceOverrides.parse(JSON.parse(text || '{}')).extensions ?? {};
  } catch {
    throw new UsageError(
      'K_CE_OVERRIDES must be JSON such as {"extensions": {"team": "platform"}}',
    );
  }
}
