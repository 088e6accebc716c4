// Counts all that changes a cluster, so that a run can tell whether it had the cluster to itself.
import { type Gate, isWrite } from '../../../support/memory-api.js';
import type { Random } from './scheduler.js';

export class Happenings {
  #count = 0;

  constructor(readonly random: Random) {}

  readonly sometimes = (p: number, happen: () => void) => {
    if (!this.random.chance(p)) return;
    this.#count++;
    happen();
  };

  /** For a run that starts now, and sends every request through the gate that this gives. */
  witness(outer: Gate) {
    let expected = this.#count;
    const gate: Gate = (request, act) =>
      outer(request, () => {
        if (isWrite(request)) [expected, this.#count] = [expected + 1, this.#count + 1];
        return act();
      });
    return { gate, wasAlone: () => expected === this.#count };
  }
}
