import type { Intent } from '../../job/operation.js';
import type { ActionReason, Finding, Hold } from '../../job/reasons.js';
import { certrotor } from '../../job/remedy.js';
import { type Bundle, holds, same, union } from '../../pki/bundle.js';
import { isSelfSigned } from '../../pki/chain.js';
import type { Caller } from '../../servers/caller.js';
import { markedOwner } from '../../servers/owner.js';
import type { IssuerState } from '../issuer.js';
import { markOn } from '../record/mark.js';
import { EMPTY_RECORD, type RotationRecord, trust } from '../record/record.js';
import type { CertificateSpec } from '../spec.js';
import { type Contents, readContents } from './facts/layout.js';
import { judgeLeaf, type Leaf } from './facts/leaf.js';
import type { BundlePropagation, Journal, Snapshot } from './snapshot.js';

export interface Inputs {
  readonly snapshot: Snapshot;
  readonly spec: CertificateSpec;
  /** By the cluster's clock. */
  readonly now: number;
  /** Given where our own clock differs: what it shows, and by how much `now` may be early. */
  readonly skew?: { readonly ownNow: number; readonly margin: number } | undefined;
  /** When this process took up its configuration, by its own clock. */
  readonly configuredAt?: number | undefined;
  readonly journal: Journal;
  readonly intent?: Intent | undefined;
  /** Start no rotation that can wait for its turn in a rollout. */
  readonly deferring?: boolean | undefined;
  /** The verdict is to have the certificate's holdings. */
  readonly includeDetails?: boolean | undefined;
  /** Asked for whenever the stored record has a staged CA. */
  readonly propagation?: BundlePropagation | undefined;
  /** Given whenever the spec names one. */
  readonly issuer?: IssuerState | undefined;
  /** For `retire`: why it is not proven that every pod serves the leaf in the Secret. */
  readonly unprovenReason?: string | undefined;
  /** Given where a decision has asked for it. */
  readonly pods?: PodEvidence | undefined;
}

/** The inputs, parsed once. Every rule is a function of this. */
export interface Situation extends Inputs {
  /** The controller that this certificate is left to. Its mode is then to monitor. */
  readonly owner: string | undefined;
  /** Listed or not. */
  readonly callers: readonly Caller[];
  readonly contents: Contents;
  readonly leaf: Leaf;
  /** Every certificate in the Secret's CA entry and in the targets. */
  readonly inSight: Bundle;
  /** The record as it should now be. `snapshot.record` is the one that is stored. */
  readonly record: RotationRecord;
  /** Why a step that was called for must not be taken. Known only once the steps have been tried. */
  readonly held?: Finding<Hold> | undefined;
}

export function survey(inputs: Inputs): Situation {
  const { snapshot, now } = inputs;
  const objects = [snapshot.secret ?? [], snapshot.targets.map(({ source }) => source)].flat();
  const owner = inputs.spec.takeOver
    ? undefined
    : markedOwner(objects, snapshot.record !== undefined);
  const spec: CertificateSpec = owner ? { ...inputs.spec, mode: 'monitor' } : inputs.spec;
  const record = { ...(snapshot.record ?? EMPTY_RECORD), retiredKeys: retiredKeysOf(inputs) };
  const callers = [...snapshot.targets, ...snapshot.unlisted];
  const contents = readContents(snapshot.secret, spec, record.layout);
  const inSight = union(
    contents.caEntry?.certificates ?? [],
    ...snapshot.targets.map(({ bundle }) => bundle.certificates),
  );
  const servedRoots = contents.chain.slice(spec.purpose === 'ca' ? 0 : 1).filter(isSelfSigned);
  const unlisted = snapshot.unlisted.map(({ bundle }) => bundle.certificates);
  // Callers that were given the last leaf itself have no CA for its successor either.
  const { leaf: last } = record;
  const pinned = last && holds(inSight, last) ? contents.chain.slice(0, 1) : [];
  // Under an outside issuer, a pair that brings its own CA is not followed.
  const found =
    spec.issuer && !record.inheriting ? [] : union(inSight, servedRoots, ...unlisted, pinned);
  // A root that was extended keeps its key, so the ordered leaf chains to the old one as well.
  const ordered =
    record.staged && same(record.order?.chain?.[0], contents.chain[0])
      ? [record.staged.certificate]
      : [];
  const cas = union(ordered, trust(record), found);
  const hosts = snapshot.blindSpots.length > 0 ? undefined : callers.map(({ host }) => host);
  const leaf = judgeLeaf({ contents, cas, retiredKeys: record.retiredKeys, spec, hosts, now });
  const unrecorded = inputs.journal.unrecorded.filter(
    ({ id }) => !record.writes.some((write) => write.id === id),
  );
  const journal = { ...inputs.journal, unrecorded };
  return { ...inputs, journal, spec, owner, callers, contents, leaf, inSight, record };
}

export function secretObject({ secret }: CertificateSpec): string {
  return `Secret/${secret.namespace}/${secret.name}`;
}

/** A time that both clocks have reached. What cannot be undone waits for it, in case a proxy's Date is wrong. */
export function earlierOfBothClocks({ now, skew }: Situation): number {
  return Math.min(now, skew?.ownNow ?? now);
}

/** A change to the record. One with a note is worth a write of its own; the rest ride along. */
export interface Amendment {
  readonly record: RotationRecord;
  readonly note?: Finding<ActionReason>;
}

/**
 * Whoever may write one webhook must gain no power over the others. So the targets' marks count only
 * against a record that has just been restored, and only for a key that no caller contradicts.
 */
function retiredKeysOf({ snapshot, spec }: Inputs): string[] {
  const { record, restore, secret, unlisted } = snapshot;
  const all = [{ secret: spec.secret, callers: snapshot.targets }, ...(spec.dependents ?? [])];
  const targets = (restore === undefined ? [] : all).flatMap((each) =>
    each.callers.map((caller) => ({ bundle: caller.bundle, mark: markOn(each, caller) })),
  );
  const undisputed = (key: string): boolean =>
    targets.every(({ mark, bundle }) =>
      mark
        ? mark.retiredKeys.includes(key)
        : !bundle.certificates.some(({ keyId }) => keyId === key),
    ) && !unlisted.some(({ bundle }) => bundle.certificates.some(({ keyId }) => keyId === key));
  const onTargets = targets.flatMap(({ mark }) => mark?.retiredKeys ?? []);
  const marked = [...(secret?.mark?.retiredKeys ?? []), ...onTargets.filter(undisputed)];
  return [...new Set([...(record?.retiredKeys ?? []), ...marked])];
}

export type Amender = (situation: Situation) => Amendment | undefined;

export interface PodEvidence {
  /** The chain of each pod that takes calls or may come to, or undefined for one that does not tell. */
  readonly served: readonly (Bundle | undefined)[];
  /** The Secrets that the server takes, where it has left the certificate's and works without it. */
  readonly otherSecrets?: readonly string[] | undefined;
}

/** The commands, for a message. */
export const rotate = ({ spec }: Situation, ...flags: string[]): string =>
  certrotor('rotate', spec.name, ...flags, '--wait');
export const retire = ({ spec }: Situation): string => certrotor('retire', spec.name, '--wait');
