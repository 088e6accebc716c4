import { groupBy } from '../../util/values.js';
import { listOf, oneLine } from '../../util/words.js';
import { printYaml } from '../../util/yaml-print.js';
import type { Member, Merged, Proposal } from './merge.js';

const NAMES_SHOWN = 5;

/** Text from a cluster stays on its one line, whatever YAML or a terminal takes for a break. */
const comment = (text: string): string => `# ${oneLine(text).replace(/[\uFEFF\uFFFE\uFFFF]/g, '')}`;

const yamlLines = (value: object): string[] => printYaml(value).trimEnd().split('\n');

/** Each remark once, after the clusters that it is about. */
export function remarks(members: readonly Member[], kind: 'open' | 'failures'): string[] {
  const made = members.flatMap(({ name, survey }) =>
    (survey?.[kind] ?? []).map((text) => ({ name, text })),
  );
  return groupBy(made, ({ text }) => text).map((same) => {
    const names = same.map(({ name }) => name);
    return oneLine(`${listOf(names, NAMES_SHOWN)}: ${same[0].text}`);
  });
}

function section(title: string, lines: readonly string[]): string[] {
  return lines.length > 0 ? ['', ...[title, ...lines.map((line) => `- ${line}`)].map(comment)] : [];
}

function certificate({ entry, clusters, notes, withheld }: Proposal): string[] {
  const body = yamlLines([entry]);
  return [
    ...[
      `Found in ${listOf(clusters, NAMES_SHOWN)}.`,
      ...notes.flatMap((note) => note.split('\n')),
    ].map(comment),
    ...(withheld ? [`Left out: ${withheld}.`, ...body].map(comment) : body),
  ];
}

/** The lines of the list `certificates`, not indented. */
export function listItems(proposals: readonly Proposal[]): string[] {
  return proposals.flatMap((proposal, index) => [...(index ? [''] : []), ...certificate(proposal)]);
}

/** `unlisted` are the sources that could not be read, whose clusters are unknown. */
export function printConfiguration(
  { members, proposals }: Merged,
  sources: object,
  unlisted: readonly string[],
): string {
  return [
    comment(
      'Made by certrotor discover. Read it, then run certrotor plan and certrotor reconcile.',
    ),
    ...('clusters' in sources ? [] : [comment("It applies to kubectl's current context.")]),
    ...yamlLines({ apiVersion: 'certrotor/v1', kind: 'Fleet', ...sources }),
    'certificates:',
    ...listItems(proposals).map((line) => line && `  ${line}`),
    ...section('Not worked out:', remarks(members, 'open')),
    ...section('Could not be read:', [...unlisted, ...remarks(members, 'failures')]),
    '',
  ].join('\n');
}
