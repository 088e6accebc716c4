import type { Finding, ReasonOf } from '../../../job/reasons.js';
import type { Situation } from '../situation.js';

export interface Judgement extends Finding<ReasonOf<'Certificate'>> {
  readonly state: 'Healthy' | 'Due' | 'Rotating' | 'Broken' | 'Skipped';
  /** When a step that only waits for time can be taken. */
  readonly resumeAt?: number | undefined;
}

export type Check = (situation: Situation) => Judgement | undefined;

export function sentence(clause: string): string {
  return `${clause.replace(/^(the|a|it) /, (article) => article.charAt(0).toUpperCase() + article.slice(1)).replace(/\.$/, '')}.`;
}

export function cure({ spec, owner, snapshot }: Situation, verb: string): string {
  if (owner)
    return `It belongs to ${owner}, which must ${verb}; or switch that off and set takeOver: true.`;
  if (snapshot.secret?.paused && spec.mode === 'manage')
    return `Once it is resumed, a reconcile will ${verb}.`;
  return spec.mode === 'monitor'
    ? `It is only monitored: whatever manages it must ${verb}.`
    : `Run certrotor reconcile to ${verb}.`;
}
