import { type Clock, MINUTE } from '../../util/time.js';

/** Timers overflow at 25 days, and stand still while a machine is suspended. */
const LONGEST_TIMER = 10 * MINUTE;

/** The earliest time that each name has asked for, on one timer. */
export interface Alarms {
  set(name: string, at: number): void;
  /** Clears and gives the names whose time has come. There is no second ring before this. */
  takeDue(): Set<string>;
  stop(): void;
}

export function createAlarms(clock: Clock, ring: () => void): Alarms {
  const times = new Map<string, number>();
  let timer: NodeJS.Timeout | undefined;
  let armedFor = Infinity;
  let stopped = false;

  function arm(at: number): void {
    if (at >= armedFor) return;
    armedFor = at;
    clearTimeout(timer);
    const delay = Math.min(Math.max(at - clock.now(), 0), LONGEST_TIMER);
    timer = setTimeout(() => {
      armedFor = -Infinity;
      ring();
    }, delay);
  }

  return {
    set(name, at) {
      if (stopped) return;
      times.set(name, Math.min(at, times.get(name) ?? at));
      arm(at);
    },
    takeDue() {
      const due = new Set<string>();
      let next = Infinity;
      for (const [name, at] of times) {
        if (at <= clock.now()) due.add(name);
        else next = Math.min(next, at);
      }
      for (const name of due) times.delete(name);
      armedFor = Infinity;
      arm(next);
      return due;
    },
    stop() {
      stopped = true;
      times.clear();
      clearTimeout(timer);
    },
  };
}
