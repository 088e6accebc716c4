// The findings of many clusters as one list, each certificate confined to where it was found.

import type { ProposedSettings } from './proposal.js';
import type { Survey } from './survey.js';
import type { Labels } from '../../util/selector.js';
import { digest, groupBy, parseJson } from '../../util/values.js';
import { contradictions } from '../../config/checks.js';
import { type Claims, createClaims } from '../../config/claims.js';
import { resolveCertificate } from '../../config/resolve.js';
import { certificateSchema, type Settings } from '../../config/schema.js';
import { type Existing, isCovered, keysFault, shielded } from './existing.js';

const GROUP = 'certrotor/group';

export interface Member {
  readonly name: string;
  readonly labels: Labels;
  /** Its kubeconfig. Only a cluster that has one can be given a label of its own. */
  readonly file?: { readonly path: string; readonly context: string } | undefined;
  /** Omitted: it was not asked, but the printed sources still reach it. */
  readonly survey?: Survey | undefined;
}

export interface Proposal {
  readonly entry: ProposedSettings & {
    readonly name: string;
    readonly clusterSelector?: string;
  };
  readonly clusters: readonly string[];
  readonly notes: readonly string[];
  /** Why it is printed as a comment. */
  readonly withheld?: string | undefined;
}

export interface Merged {
  readonly members: readonly Member[];
  readonly proposals: readonly Proposal[];
}

const identity = ({ settings }: { settings: ProposedSettings }): string => JSON.stringify(settings);
const slug = (text: string): string =>
  text
    .replace(/[^\w.-]+/g, '-')
    .slice(0, 54)
    .replace(/^[_.-]+|[_.-]+$/g, '');
const tag = (text: string): string => digest(text).replace(/[\W_]/g, '').slice(0, 6);

/** Leaves out what `existing` covers, and fits the rest in beside it. */
export function merge(
  fleet: readonly Member[],
  existing: Existing = { certificates: [], defaults: {} },
): Merged {
  const sorted = fleet.toSorted((a, b) => (a.name < b.name ? -1 : 1));
  const plain = mergeAsLabelled(sorted, existing);
  if (leftOut(plain) === 0) return plain;
  // Labels of our own split a folder into lists of contexts, so they are given only where they help.
  const labelled = mergeAsLabelled(grouped(sorted), existing);
  return leftOut(labelled) < leftOut(plain) ? labelled : plain;
}

function leftOut({ proposals }: Merged): number {
  return proposals.filter(({ withheld }) => withheld).length;
}

/** A note of several lines has one cluster's commands, and the others need theirs just as much. */
function forAll(notes: ReadonlySet<string>, members: readonly Member[]): Set<string> {
  const shortened = (note: string): string =>
    members.length > 1
      ? note.replace(/\n.*/s, ' Its plan prints the steps for each cluster.')
      : note;
  return new Set([...notes].map(shortened));
}

function mergeAsLabelled(members: readonly Member[], existing: Existing): Merged {
  const variants = new Map<
    string,
    { settings: ProposedSettings; notes: Set<string>; at: Member[] }
  >();
  for (const member of members) {
    for (const finding of member.survey?.findings ?? []) {
      if (isCovered(finding, member.labels, existing)) continue;
      const id = identity(finding);
      const variant = variants.get(id) ?? { ...finding, notes: new Set(), at: [] };
      for (const note of finding.notes) variant.notes.add(note);
      variant.at.push(member);
      variants.set(id, variant);
    }
  }

  const all = [...variants.values()].sort((a, b) => (identity(a) < identity(b) ? -1 : 1));
  const { certificates, defaults } = existing;
  const claims = createClaims();
  for (const certificate of certificates) claims.add(certificate);
  const nameFor = namer(
    all.map(({ settings }) => settings),
    new Set(certificates.map(({ name }) => name)),
  );
  const proposals = all.map(({ settings, notes, at }): Proposal => {
    const name = nameFor(settings);
    const propose = (clusterSelector?: string): Proposal => {
      const own = shielded({ name, ...settings, clusterSelector }, defaults);
      const clusters = at.map((member) => member.name);
      return { entry: own.entry, clusters, notes: [...forAll(notes, at), ...own.notes] };
    };
    const inside = new Set(at);
    const others = members.filter((member) => !inside.has(member));
    const refused: Proposal[] = [];
    for (const proposal of selectorsFor(at, others, namespaceOf(settings)).map(propose)) {
      const withheld = keysFault(settings, defaults) ?? admit(proposal.entry, claims, defaults);
      if (!withheld) return proposal;
      refused.push({ ...proposal, withheld });
    }
    const withheld =
      'no label tells its clusters from the rest; label them, and add a clusterSelector';
    return refused[0] ?? { ...propose(), withheld };
  });
  return { members, proposals };
}

/** Clusters with the same certificates share a label, which is named after the first of them. */
function grouped(members: readonly Member[]): readonly Member[] {
  const profile = ({ survey }: Member): string =>
    (survey?.findings ?? []).map(identity).sort().join();
  if (new Set(members.map(profile)).size < 2) return members;
  const groups = new Map<string, string>();
  return members.map((member) => {
    if (!member.file) return member;
    const plain = slug(member.name);
    const own = plain === member.name ? plain : `${plain || 'cluster'}-${tag(member.name)}`;
    const group = groups.get(profile(member)) ?? own;
    groups.set(profile(member), group);
    return { ...member, labels: { ...member.labels, [GROUP]: group } };
  });
}

/** Each way to keep a certificate from the clusters outside, best first. Undefined: none is needed. */
function selectorsFor(
  inside: readonly Member[],
  outside: readonly Member[],
  namespace: string,
): (string | undefined)[] {
  if (outside.length === 0) return [undefined];
  // Reconcile passes over a cluster that lacks the namespace.
  const isHarmless = outside.every(
    ({ survey }) => survey?.namespaces?.includes(namespace) === false,
  );
  return [
    ...separators(inside, 'in', outside),
    ...(isHarmless ? [undefined] : []),
    ...separators(outside, 'notin', inside),
  ];
}

/** A requirement for each label that all of `these` have, with values that none of `those` has. */
function separators(
  these: readonly Member[],
  operator: string,
  those: readonly Member[],
): string[] {
  return [...new Set([GROUP, ...Object.keys(these[0]?.labels ?? {}).sort()])].flatMap((key) => {
    const values = new Set(these.map(({ labels }) => labels[key] ?? ''));
    const fails = values.has('') || those.some(({ labels }) => values.has(labels[key] ?? ''));
    return fails ? [] : `${key} ${operator} (${[...values].sort().join(',')})`;
  });
}

function namespaceOf({ secret }: ProposedSettings): string {
  return secret.slice(0, secret.indexOf('/'));
}

const NAME_FORMS = [
  (each: ProposedSettings): string => slug(namespaceOf(each).replace(/-system$/, '')),
  (each: ProposedSettings): string => slug(each.secret.replace('/', '.')),
];

/** Gives the shortest form that no other certificate has, whatever the order of discovery. */
function namer(
  all: readonly ProposedSettings[],
  taken: ReadonlySet<string>,
): (settings: ProposedSettings) => string {
  const forms = NAME_FORMS.map((form) => {
    const alone = groupBy(all, form).filter(({ length }) => length === 1);
    return new Map(alone.map(([only]) => [only, form(only)]));
  });
  return (settings) => {
    const unique = forms
      .flatMap((names) => names.get(settings) ?? [])
      .find((name) => !taken.has(name));
    if (unique !== undefined) return unique;
    // A product that reaches the fleet in stages is added again at each, with the same settings.
    for (let salt = ''; ; salt += '+') {
      const name = `${slug(settings.secret)}.${tag(identity({ settings }) + salt)}`;
      if (!taken.has(name)) return name;
    }
  };
}

/** Adds it to `claims`, or says why a configuration may not hold it. */
function admit(entry: Proposal['entry'], claims: Claims, defaults: Settings): string | undefined {
  // It is judged as it will be read. A key that is undefined here would hide its default.
  const { data, error } = certificateSchema.safeParse(parseJson(JSON.stringify(entry)));
  const certificate = data && resolveCertificate(data, defaults);
  if (!certificate) return error?.issues[0]?.message ?? 'it is incomplete';
  const [fault] = [...contradictions(certificate), ...claims.collisionsOf(certificate)];
  if (!fault) claims.add(certificate);
  return fault?.message;
}
