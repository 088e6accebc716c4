// The findings of many clusters as one list, each certificate confined to where it was found.

import type { ProposedSettings } from '../../certificates/discovery/finding.js';
import type { Survey } from '../../certificates/discovery/survey.js';
import type { CertificateSpec } from '../../certificates/plan/spec.js';
import type { Labels } from '../../util/selector.js';
import { digest, parseJson } from '../../util/values.js';
import { contradictions } from '../checks.js';
import { collisions } from '../claims.js';
import { resolveCertificate } from '../resolve.js';
import { certificateSchema } from '../schema.js';

const GROUP = 'certrotor/group';

export interface Member {
  readonly name: string;
  readonly labels: Labels;
  /** Its kubeconfig. Only a cluster that has one can be given a label of its own. */
  readonly file?: string | undefined;
  /** Omitted: it was not asked, but the printed sources still reach it. */
  readonly survey?: Survey | undefined;
}

export interface Proposal {
  readonly entry: ProposedSettings & {
    readonly name: string;
    readonly awaitInstall: true;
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

export function merge(fleet: readonly Member[]): Merged {
  const members = grouped([...fleet].sort((a, b) => (a.name < b.name ? -1 : 1)));
  const variants = new Map<
    string,
    { settings: ProposedSettings; notes: Set<string>; at: Member[] }
  >();
  for (const member of members) {
    for (const finding of member.survey?.findings ?? []) {
      const variant = variants.get(identity(finding)) ?? { ...finding, notes: new Set(), at: [] };
      for (const note of finding.notes) variant.notes.add(note);
      variant.at.push(member);
      variants.set(identity(finding), variant);
    }
  }

  const all = [...variants.values()].sort((a, b) => (identity(a) < identity(b) ? -1 : 1));
  const everySettings = all.map(({ settings }) => settings);
  const accepted: CertificateSpec[] = [];
  const proposals = all.map(({ settings, notes, at }): Proposal => {
    const others = members.filter((member) => !at.includes(member));
    const clusterSelector = others.length > 0 ? selectorFor(at, others) : undefined;
    const name = nameFor(settings, everySettings);
    // Not under `defaults`: people copy entries from one file to another.
    const entry: Proposal['entry'] = { name, ...settings, awaitInstall: true, clusterSelector };
    // Reconcile passes over a cluster that lacks the namespace.
    const isConfined =
      clusterSelector !== undefined ||
      others.every(({ survey }) => survey?.namespaces?.includes(namespaceOf(settings)) === false);
    const withheld = isConfined
      ? admit(entry, accepted)
      : 'no label tells its clusters from the rest; label them, and add a clusterSelector';
    return { entry, clusters: at.map(({ name }) => name), notes: [...notes], withheld };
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

function selectorFor(inside: readonly Member[], outside: readonly Member[]): string | undefined {
  for (const key of [GROUP, ...Object.keys(inside[0]?.labels ?? {}).sort()]) {
    const values = new Set(inside.map(({ labels }) => labels[key] ?? ''));
    if (values.has('') || outside.some(({ labels }) => values.has(labels[key] ?? ''))) continue;
    return `${key} in (${[...values].sort().join(',')})`;
  }
  return undefined;
}

function namespaceOf({ secret }: ProposedSettings): string {
  return secret.slice(0, secret.indexOf('/'));
}

/** The shortest form that no other certificate has, whatever the order of discovery. */
function nameFor(settings: ProposedSettings, all: readonly ProposedSettings[]): string {
  const forms = [
    (each: ProposedSettings): string => slug(namespaceOf(each).replace(/-system$/, '')),
    (each: ProposedSettings): string => slug(each.secret.replace('/', '.')),
  ];
  const unique = forms.find((form) => all.filter((s) => form(s) === form(settings)).length === 1);
  return unique?.(settings) ?? `${slug(settings.secret)}.${tag(identity({ settings }))}`;
}

/** Adds it to `accepted`, or says why a configuration may not hold it. */
function admit(entry: Proposal['entry'], accepted: CertificateSpec[]): string | undefined {
  // It is judged as it will be read. A key that is undefined here would hide its default.
  const { data, error } = certificateSchema.safeParse(parseJson(JSON.stringify(entry)));
  const certificate = data && resolveCertificate(data, {});
  if (!certificate) return error?.issues[0]?.message ?? 'it is incomplete';
  const [fault] = [
    ...contradictions(certificate),
    ...(collisions([...accepted, certificate]).get(certificate) ?? []),
  ];
  if (!fault) accepted.push(certificate);
  return fault?.message;
}
