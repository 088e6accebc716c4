// What a configuration that is being added to already says, and what that means for a finding.

import type { CertificateSpec } from '../../certificates/spec.js';
import type { Settings } from '../../config/schema.js';
import type { JobItem } from '../../job/job.js';
import type { NamespacedName } from '../../kube/api.js';
import { globMatcher } from '../../util/glob.js';
import { type Labels, matchesSelector } from '../../util/selector.js';
import type { ProposedCertificate, ProposedSettings } from './proposal.js';

export interface Existing {
  readonly certificates: readonly CertificateSpec[];
  readonly defaults: Settings;
  /** The globs of `discovery.exclude`. */
  readonly excluded?: readonly string[] | undefined;
  readonly certManager?: JobItem | undefined;
}

/**
 * Settings that describe one product or hand it over, each with the value that undoes a default.
 * The others, such as lifetimes and `mode`, are the file's policy and apply to new entries too.
 */
const NEUTRAL = {
  clusterSelector: '',
  dnsNames: [],
  ipAddresses: [],
  targets: [],
  restart: [],
  workloads: [],
  liveAddresses: [],
  issuer: null,
  takeOver: false,
} as const satisfies Partial<Record<keyof Settings, unknown>>;

const path = ({ namespace, name }: NamespacedName): string => `${namespace}/${name}`;

/** Whether the file already speaks of that Secret or one of its Services, in a cluster with these labels. */
export function isCovered(
  { settings: { secret, service }, hasCertificate }: ProposedCertificate,
  labels: Labels,
  { certificates, excluded = [], certManager }: Existing,
): boolean {
  if (hasCertificate && certManager && matchesSelector(certManager.clusterSelector, labels))
    return true;
  if ([service].flat().some(globMatcher(excluded))) return true;
  return certificates.some(
    (each) =>
      matchesSelector(each.clusterSelector, labels) &&
      (path(each.secret) === secret ||
        each.services.some((own) => [service].flat().includes(path(own)))),
  );
}

/** The entry, with what it must spell out to mean under these defaults what it would without. */
export function shielded<Entry extends ProposedSettings>(
  entry: Entry,
  defaults: Settings,
): { entry: Entry; notes: string[] } {
  const isSpecific = (key: string): boolean =>
    key === 'restart' ? Array.isArray(defaults.restart) : Boolean(Reflect.get(defaults, key));
  const pins = Object.entries(NEUTRAL).filter(
    ([key]) => isSpecific(key) && Reflect.get(entry, key) === undefined,
  );
  const notes = [
    pins.length > 0 &&
      `It does not take ${pins.map(([key]) => key).join(', ')} from defaults. Remove a line to let it.`,
    defaults.mode === 'monitor' &&
      !entry.mode &&
      'As defaults has mode: monitor, it is only monitored until you add mode: manage.',
  ];
  return {
    entry: { ...entry, ...Object.fromEntries(pins) },
    notes: notes.flatMap((note) => note || []),
  };
}

/** No value of `keys` undoes a default, and a wrong name would have certrotor write another entry. */
export function keysFault({ keys = {} }: ProposedSettings, defaults: Settings): string | undefined {
  const imposed = Object.keys(defaults.keys ?? {}).some((role) => !Reflect.get(keys, role));
  return imposed
    ? 'defaults.keys may not fit its Secret; move keys to the certificates that need them'
    : undefined;
}
