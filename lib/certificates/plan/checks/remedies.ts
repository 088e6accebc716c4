// What to change, in the words of the configuration or of the tool that is in the way.

import { isIP } from 'node:net';
import type { Finding, ReasonOf } from '../../../job/reasons.js';
import { RECONCILE, toDo } from '../../../job/remedy.js';
import type { Result } from '../../../job/result.js';
import { serviceHost } from '../../../kube/api.js';
import type { Caller } from '../../../servers/caller.js';
import { KINDS } from '../../../servers/kinds.js';
import { listOf } from '../../../util/words.js';
import { injectionOf } from '../../spec.js';
import type { Conflict } from '../facts/conflict.js';
import { secretObject, type Situation } from '../situation.js';

/** For callers whose host a new leaf would lack. */
export function nameRemedy({ spec }: Situation, callers: readonly Caller[]): string {
  if (spec.advice) return spec.advice.addNames(listOf(callers.map(({ host }) => host)));
  const additions = callers.map(({ service, host }) =>
    service
      ? `${service.namespace}/${service.name} to service`
      : `${host} to ${isIP(host) ? 'ipAddresses' : 'dnsNames'}`,
  );
  return `Add ${listOf(additions)}`;
}

/** For callers whose caBundle the configuration does not have certrotor keep. */
export function trustRemedy({ spec, contents }: Situation, callers: readonly Caller[]): string {
  // A CRD takes its objects along.
  const holdsData = callers.some(({ source }) => KINDS[source.kind].outlivesProduct);
  const orDelete = holdsData ? '' : '; or delete it, if it is left over';
  if (spec.advice) return spec.advice.addTrust + orDelete;
  const isInjected = ({ source }: Caller): boolean =>
    Boolean(injectionOf(source.metadata.annotations));
  if (spec.leavesInjected && callers.every(isInjected))
    return `It is left to certManager. Mend its cert-manager.io annotation, or remove that; or set takeOver: true`;
  const hosts = spec.services.map(serviceHost);
  const additions = callers.flatMap(({ service, host, target }) => {
    const isOther = service && !hosts.includes(host);

    return [
      ...(isOther ? [`${service.namespace}/${service.name} to service`] : []),
      ...(isOther && spec.targets.length === 0 ? [] : [`${target} to targets`]),
    ];
  });
  const firstList =
    spec.targets.length === 0 && additions.some((each) => each.endsWith(' to targets'));
  return `Add ${listOf(additions)}${firstList ? ', along with the other callers' : ''}; or copy ${contents.layout.ca} of ${secretObject(spec)} into its caBundle${orDelete}`;
}

/** By the name of the field manager. */
const ADVICE: readonly (readonly [RegExp, string])[] = [
  [/^argocd/i, 'If the Application syncs with Replace=true, give it ServerSideApply=true instead.'],
  [
    /^(helm|kubectl|terraform)/i,
    'Have what it applies keep the caBundle and the Secret that are there, as a chart can with lookup.',
  ],
  [
    /cainjector|cert-manager/i,
    "Remove cert-manager's injection annotation and its Certificate, or set mode: monitor.",
  ],
];
const FOR_ANY_OTHER =
  "If it is the product's own rotator, switch that off, or leave the certificate to it with mode: monitor.";

export function conflictRemedy(conflict: Conflict, isFromGit: boolean): string {
  const { object, by, guessed } = conflict;
  const manager = `field manager ${JSON.stringify(by)}`;
  const writer = by === undefined || guessed ? 'Another writer' : `The ${manager}`;
  return [
    `${writer} keeps changing ${object} back. Trust is still repaired, but CA switches and restarts wait until it stops.`,
    ...(guessed
      ? [
          `It leaves no name, which the audit log has. It may be the ${manager}, which wrote the fields around it.`,
        ]
      : []),
    ...(isFromGit ? [] : [ADVICE.find(([writer]) => writer.test(by ?? ''))?.[1] ?? FOR_ANY_OTHER]),
  ].join('\n');
}

export interface Judgement extends Finding<ReasonOf<'Certificate'>> {
  readonly state: 'Healthy' | 'Due' | 'Rotating' | 'Broken' | 'Unknown' | 'Skipped';
  /** When a step that only waits for time can be taken. */
  readonly resumeAt?: number | undefined;
  readonly awaits?: Result['awaits'];
}

export type Check = (situation: Situation) => Judgement | undefined;

/** One that ends in a command gets no full stop. */
export function sentence(clause: string): string {
  const text = clause.replace(
    /^(the|a|it) /,
    (word) => word.charAt(0).toUpperCase() + word.slice(1),
  );
  return text.includes('\n') ? text : `${text.replace(/\.$/, '')}.`;
}

export function remedy({ spec, owner, snapshot }: Situation, verb: string): string {
  if (owner)
    return `It belongs to ${owner}, which must ${verb}; or switch that off and set takeOver: true.`;
  if (snapshot.secret?.paused && spec.mode === 'manage')
    return `Once it is resumed, a reconcile will ${verb}.`;
  return spec.mode === 'monitor'
    ? `It is only monitored: whatever manages it must ${verb}.`
    : toDo(verb, RECONCILE);
}
