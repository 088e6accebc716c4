// One Secret with its Services and callers, as an entry of the configuration and its comments.

import { isIP } from 'node:net';
import {
  chooseMode,
  type ModeChoice,
  type SecretFacts,
} from '../../certificates/sources/discovered/decision.js';
import { covers } from '../../pki/names.js';
import { type Caller, objectsOf, targetName } from '../../servers/caller.js';
import { appliedAt, gitAdvice } from '../../servers/gitops/change.js';
import { type Serving, whyServed } from '../../servers/locate-secret.js';
import type { KeyNames } from '../../servers/secret.js';

/** A certificate's settings, as the file spells them. */
export interface ProposedSettings {
  readonly secret: string;
  readonly service: string | readonly string[];
  readonly dnsNames?: readonly string[];
  readonly ipAddresses?: readonly string[];
  readonly targets?: readonly string[];
  readonly keys?: KeyNames;
  readonly workloads?: readonly string[];
  readonly mode?: 'monitor';
}

export interface ProposedCertificate {
  readonly settings: ProposedSettings;
  readonly notes: readonly string[];
  /** Its Secret is a cert-manager Certificate's. */
  readonly hasCertificate?: boolean;
}

/** A Service, the Secret that was found for it, and those who call it. */
export interface CalledServer {
  readonly id: string;
  readonly serving: Serving;
  readonly callers: Caller[];
  readonly facts: SecretFacts;
  /** The workloads that take in the Secret, as KIND/NAME. */
  readonly users: readonly string[];
}

/** The Services behind which one Secret was found. */
export type Group = readonly [CalledServer, ...CalledServer[]];

export interface FindingOptions {
  /** List `targets` even where reconcile would find them by itself. */
  readonly listTargets?: boolean | undefined;
  /** The globs of `discovery.exclude`. */
  readonly excluded?: readonly string[] | undefined;
}

export const distinct = (items: readonly string[]): string[] => [...new Set(items)].sort();

const orOmitted = (items: string[]): string[] | undefined => (items.length > 0 ? items : undefined);

export function propose(
  secret: string,
  group: Group,
  { listTargets }: FindingOptions,
): ProposedCertificate {
  const [
    {
      serving: { keys, evidence },
    },
  ] = group;
  const services = group.map(({ id }) => id);
  const callers = group.flatMap((served) => served.callers);
  const { decision, basis } = decideForAll(group);
  const isManaged = decision.mode === 'manage';
  const urlHosts = distinct(callers.filter(({ service }) => !service).map(({ host }) => host));
  const users = distinct(group.flatMap((served) => served.users));
  const leaf = evidence?.chain[0];
  const lacking = services
    .map((id) => `${id.split('/').reverse().join('.')}.svc`)
    .filter((host) => leaf && !covers(leaf.names, host));
  const notes = [
    `Called by ${objectsOf(callers)}.`,
    `${basis}.`,
    ...explain(decision),
    ...(isManaged ? gitAdvice(appliedAt(callers, group[0].serving)) : []),
    isManaged && lacking.length > 0 && `Reconcile will reissue it, to add ${lacking.join(', ')}.`,
    urlHosts.length > 0 && 'A target is addressed by URL, so all are listed. Add new ones here.',
    !leaf &&
      users.length > services.length &&
      `Mounted by ${users.join(', ')}. Add to service any other Service that they serve it on.`,
  ];
  return {
    settings: {
      secret,
      service: services.length > 1 ? services : services.join(),
      dnsNames: orOmitted(urlHosts.filter((host) => !isIP(host))),
      ipAddresses: orOmitted(urlHosts.filter((host) => isIP(host))),
      targets: listTargets || urlHosts.length > 0 ? targetsOf(callers) : undefined,
      keys: keys.cert && keys.cert !== keys.key ? keys : undefined,
      workloads: isManaged ? orOmitted(users) : undefined,
      mode: isManaged ? undefined : 'monitor',
    },
    notes: notes.flatMap((note) => note || []),
    hasCertificate: group.some(({ facts }) => facts.certificate),
  };
}

/** A Secret is managed only if it could be for each of its Services. */
function decideForAll(group: Group): { decision: ModeChoice; basis: string } {
  const judge = ({ serving, facts }: CalledServer): { decision: ModeChoice; basis: string } => ({
    decision: chooseMode(facts),
    basis: whyServed(serving),
  });
  const all = group.map(judge);
  const weakest = all.find(({ decision }) => decision.mode === 'monitor') ?? judge(group[0]);
  if (distinct(group.map(({ serving }) => JSON.stringify(serving.keys))).length === 1)
    return weakest;
  const reason = 'it holds a different certificate for each Service';
  return { ...weakest, decision: { mode: 'monitor', cause: 'doubt', reason } };
}

function explain(decision: ModeChoice): string[] {
  if (decision.mode === 'manage') return [`Managed, because ${decision.reason}.`];
  return [
    `Only monitored, because ${decision.reason}.`,
    decision.cause === 'owner'
      ? 'To take it over, switch that owner off, remove mode, and add takeOver: true.'
      : 'Remove mode once you have checked.',
  ];
}

/** An object that calls nothing else is listed whole, which covers the webhooks of an upgrade. */
function targetsOf(callers: readonly Caller[]): string[] {
  const hasUrl = callers.some(({ service }) => !service);
  const isWhole = ({ object, source }: Caller): boolean =>
    !hasUrl && callers.filter((other) => other.object === object).length === source.clients.length;
  return distinct(
    callers.map((caller) => (isWhole(caller) ? targetName(caller.source) : caller.target)),
  );
}
