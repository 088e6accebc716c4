import { type Bundle, same, union } from '../pki/bundle.js';
import { isSignedBy } from '../pki/chain.js';
import type { Intent } from './intent.js';
import { type Contents, readContents } from './layout.js';
import { judgeLeaf, type Leaf } from './leaf.js';
import type { Policy } from './policy.js';
import { EMPTY_RECORD, type RotationRecord, trust } from './record.js';
import type { Carriers, Issuer, Journal, Snapshot } from './snapshot.js';

export interface Inputs {
  readonly snapshot: Snapshot;
  readonly policy: Policy;
  readonly now: number;
  readonly journal: Journal;
  readonly intent?: Intent | undefined;
  /** Start no rotation that can wait for its turn in a rollout. */
  readonly deferring?: boolean | undefined;
  /** Asked for whenever the stored record has a staged CA. */
  readonly carriers?: Carriers | undefined;
  /** Given whenever the policy names one. */
  readonly issuer?: Issuer | undefined;
  /** For `retire`: why it is not proven that every pod serves the leaf in the Secret. */
  readonly doubt?: string | undefined;
}

/** The inputs, parsed once. Every rule is a function of this. */
export interface Situation extends Inputs {
  /** The controller that this certificate is left to. Its policy is then to monitor. */
  readonly owner: string | undefined;
  readonly contents: Contents;
  readonly leaf: Leaf;
  /** Every certificate in the Secret's CA entry and in the targets. */
  readonly inSight: Bundle;
  /** The record as it should now be. `snapshot.record` is the one that is stored. */
  readonly record: RotationRecord;
}

export function survey(inputs: Inputs): Situation {
  const { snapshot, now } = inputs;
  const marked = [snapshot.secret, ...snapshot.targets].find((each) => each?.owner);
  const owner = inputs.policy.takeOver ? undefined : marked?.owner;
  const policy: Policy = owner ? { ...inputs.policy, mode: 'monitor' } : inputs.policy;
  const record = snapshot.record ?? EMPTY_RECORD;
  const contents = readContents(snapshot.secret, policy, record.layout);
  const inSight = union(
    contents.caEntry?.certificates ?? [],
    ...snapshot.targets.map(({ bundle }) => bundle.certificates),
  );
  const servedRoots = contents.chain.slice(1).filter((ca) => isSignedBy(ca, ca));
  const unlisted = snapshot.unlisted.map(({ bundle }) => bundle.certificates);
  // Under an outside issuer, a pair that brings its own CA is not followed.
  const found = policy.issuer && !record.inheriting ? [] : union(inSight, servedRoots, ...unlisted);
  // A root that was extended keeps its key, so the ordered leaf chains to the old one as well.
  const ordered =
    record.staged && same(record.order?.chain?.[0], contents.chain[0])
      ? [record.staged.certificate]
      : [];
  const cas = union(ordered, trust(record), found);
  const leaf = judgeLeaf({ contents, cas, retiredKeys: record.retiredKeys, policy, now });
  const unrecorded = inputs.journal.unrecorded.filter(
    ({ id }) => !record.writes.some((write) => write.id === id),
  );
  const journal = { ...inputs.journal, unrecorded };
  return { ...inputs, journal, policy, owner, contents, leaf, inSight, record };
}

export function secretObject({ secret }: Policy): string {
  return `Secret/${secret.namespace}/${secret.name}`;
}
