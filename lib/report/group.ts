// Which results say the same thing.

import type { ResultReason } from '../job/reasons.js';
import { isFailure, type Result } from '../job/result.js';
import { groupBy } from '../util/values.js';
import { listOf, oneLine, plural } from '../util/words.js';

/** Up to this many equal results keep a row each. */
const FEW = 3;
const CLUSTERS_NAMED = 3;

const TIMESTAMP = /\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ/g;
const SHORT_ID = /(?<= )[\da-f]{8}(?![\w/-]|\.\w)/g;
/** What Kubernetes adds to the name of a workload's pod. It draws on no vowel. */
const GENERATED = /-[b-df-hj-np-tv-xz24-9]{5,10}(?![\w])/g;
const ADDRESS = /(?<![\w.-])(?:\[?[\da-f]*:[\da-f]*:[\da-f:]+\]?|[\w-]+(?:\.[\w-]+)+)(?::\d+)?/g;
/** In their messages a dotted name is the API server's. In others it may be an object's. */
const OF_THE_NETWORK: readonly ResultReason[] = ['ConnectionFailed', 'Timeout', 'TlsFailed'];
/** No line of a table has it. */
const BLANK = '\0';

export interface Described {
  readonly result: Result;
  readonly details: readonly string[];
}

export type Group = readonly [Described, ...Described[]];

/** In the order given, with each group where its first member was. */
export function groupEqual(all: readonly Described[]): Group[] {
  return gather(gather(all, outageOf).map(asOne), keyOf);
}

/** Names every cluster that fails, and the one whose words and commands follow if theirs differ. */
export function whereabouts(group: Group, { result, details }: Described): string {
  const names = group.map((each) => each.result.cluster);
  const where = listOf(names, isFailure(result) ? Infinity : CLUSTERS_NAMED);
  const holdsForAll = group.every((each) => each.details.join('\n') === details.join('\n'));
  return oneLine(`In ${where}.${holdsForAll ? '' : ` For example, in ${result.cluster}:`}`);
}

/** What has no key stands alone, and so do a few that are alike. */
function gather(
  all: readonly Described[],
  keyFor: (each: Described) => string | undefined,
): Group[] {
  const large = groupBy(all, (each) => keyFor(each) ?? each).filter(({ length }) => length > FEW);
  const groupOf = new Map(large.flatMap((group) => group.map((each) => [each, group] as const)));
  return all.flatMap((each): Group[] => {
    const group = groupOf.get(each) ?? [each];
    return group[0] === each ? [group] : [];
  });
}

/** A cluster that does not answer says so once for each of its certificates. */
function outageOf({ result, details }: Described): string | undefined {
  const { cluster, kind, state, reason, notAfter } = result;
  if (kind !== 'Certificate' || state !== 'Unreachable') return undefined;
  return JSON.stringify([cluster, reason, notAfter, details]);
}

function asOne(group: Group): Described {
  const [first] = group;
  if (group.length === 1) return first;
  return { ...first, result: { ...first.result, name: plural(group.length, 'certificate') } };
}

function keyOf({ result, details }: Described): string {
  const { cluster, kind, name, state, reason } = result;
  const text = details.join('\n').replace(TIMESTAMP, BLANK).replace(SHORT_ID, BLANK);
  const unplaced = OF_THE_NETWORK.includes(reason) ? text.replace(ADDRESS, BLANK) : text;
  return JSON.stringify([
    kind,
    name,
    state,
    reason,
    withoutWord(unplaced, cluster).replace(GENERATED, BLANK),
  ]);
}

/** Not within a longer name: `prod-1` is no part of `prod-10`. */
function withoutWord(text: string, word: string): string {
  const literal = word.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&');
  return text.replace(new RegExp(`(?<![\\w-])${literal}(?![\\w-])`, 'g'), BLANK);
}
