import { Cron } from 'croner';

/** It opens whenever its expression fires. The duration is elapsed time, whatever the clocks do. */
export interface Window {
  readonly cron: string;
  readonly timeZone: string;
  readonly duration: number;
}

/** `0/10`, as Kubernetes and EventBridge write "from 0, every 10", needs `sloppyRanges`. */
export function cronOf(expression: string, timezone: string): Cron {
  return new Cron(expression, { timezone, sloppyRanges: true });
}

/** The first time after this one, or Infinity. */
export function nextFiring(expression: string, timeZone: string, time: number): number {
  return cronOf(expression, timeZone).nextRun(new Date(time))?.getTime() ?? Infinity;
}

/** The first moment from `time` on at which it is open. */
export function openFrom({ cron, timeZone, duration }: Window, time: number): number {
  return Math.max(time, nextFiring(cron, timeZone, time - duration));
}
