// The real planner and executor under a seeded scheduler that picks which run's request goes next,
// and what goes wrong with it.
import { inject } from 'vitest';
import type { Intent } from '../../../../lib/job/operation.js';
import type { Result } from '../../../../lib/job/result.js';
import { KubeError } from '../../../../lib/kube/errors.js';
import { type Gate, isWrite, type Request } from '../../../support/memory-api.js';

declare module 'vitest' {
  interface ProvidedContext {
    moreSeeds?: boolean;
  }
}

/** `MODEL_SEEDS=2000` runs the first 2,000, and `MODEL_FIRST_SEED` starts elsewhere. */
export function seeds(usually: number, inFullSuite: number): number[] {
  const { MODEL_SEEDS = inject('moreSeeds') ? inFullSuite : usually, MODEL_FIRST_SEED = 1 } =
    process.env;
  return Array.from(
    { length: Number(MODEL_SEEDS) },
    (_, index) => Number(MODEL_FIRST_SEED) + index,
  );
}

export function naming(seed: number) {
  return (error: Error): never => {
    throw new Error(`seed ${seed}: ${error.message}`, { cause: error });
  };
}

export type Random = ReturnType<typeof generator>;

export function generator(seed: number) {
  let state = seed * 2654435761;
  const next = () => (state = (Math.imul(state, 1664525) + 1013904223) >>> 0) / 2 ** 32;
  return {
    chance: (p: number) => next() < p,
    pick: <T>(from: readonly T[]) => from[Math.floor(next() * from.length)]!,
  };
}

/** What a run is asked for, if it is no plain reconcile. */
export function drawRotation({ chance, pick }: Random, step: number): Intent | undefined {
  if (!chance(0.2)) return undefined;
  return { kind: 'rotate', scope: pick(['leaf', 'ca', 'ca'] as const), requestId: `r${step}` };
}

export interface World {
  /** Starts one run, whose every request must pass through the gate. */
  run(gate: Gate, step: number): Promise<readonly Result[]>;
  /** What else happens in the cluster before this step. */
  disturb(): void;
  /** The request was refused with a 500. */
  failed?(request: Request): void;
}

type Fate = 'normal' | 'crash' | 'lost' | 'failed';

/** Up to three runs at once, for this many steps and until they have ended. Gives their reasons. */
export async function interleave(world: World, { chance, pick }: Random, steps: number) {
  const pending: { request: Request; answer(fate: Fate): void }[] = [];
  const reasons = new Set<string>();
  const violations: unknown[] = [];
  let running = 0;

  function start(step: number) {
    let dead = false;
    const gate: Gate = (request, act) => {
      if (dead) return Promise.reject(new KubeError('Cancelled', 'killed'));
      if (request.plural === 'events') return Promise.resolve(act());
      return new Promise((resolve, reject) =>
        pending.push({
          request,
          answer(fate) {
            if (fate === 'failed') {
              world.failed?.(request);
              return reject(new KubeError('ServerError', '500'));
            }
            try {
              const reply = act();
              dead ||= fate === 'crash';
              // The client sends a write again when its reply is lost, and is told that it is stale.
              if (fate === 'lost') reject(new KubeError('Stale', 'changed'));
              else if (dead) reject(new KubeError('Cancelled', 'killed'));
              else resolve(reply);
            } catch (error) {
              if (!(error instanceof KubeError)) violations.push(error);
              reject(error);
            }
          },
        }),
      );
    };
    // One request at a time, so that "every run is waiting" can be told.
    let turn: Promise<unknown> = Promise.resolve();
    const inTurn: Gate = (request, act) => {
      const reply = turn.then(() => gate(request, act));
      turn = reply.catch(() => undefined);
      return reply;
    };
    running++;
    void world
      .run(inTurn, step)
      .then(
        (results) => results.forEach(({ reason }) => reasons.add(reason)),
        (error) => violations.push(error),
      )
      .finally(() => running--);
  }
  async function quiet() {
    do await new Promise(setImmediate);
    while (pending.length < running);
    if (violations.length > 0) throw violations[0];
  }

  let favourite = 0;
  for (let step = 0; step < steps || running > 0; step++) {
    if (step < steps) {
      if (running === 0 || (running < 3 && chance(0.05))) start(step);
      world.disturb();
    }
    await quiet();
    // A run that has just had its turn is last in line. Staying with it lets the others go stale.
    if (chance(0.12)) favourite = pick([0, 1, 2]);
    const [next] = pending.splice(Math.min(favourite, pending.length - 1), 1);
    favourite = 2;
    if (next && isWrite(next.request))
      next.answer(chance(0.75) ? 'normal' : pick(['crash', 'crash', 'lost', 'failed'] as const));
    else next?.answer(chance(0.01) ? 'failed' : 'normal');
    await quiet();
  }
  return reasons;
}
