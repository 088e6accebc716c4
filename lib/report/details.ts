import { type Action, messageWithTrail, type Result } from '../job/result.js';
import { oneLine, plural, printable } from '../util/words.js';
import { explanation } from './columns.js';
import { earlierCaLines } from './holdings.js';
import { type ReportMode, verbOf } from './summary.js';

/** What stands beneath a result's row: its message, its warnings and its writes. */
export function details(result: Result, mode: ReportMode): string[] {
  const warnings = (result.warnings ?? []).flatMap((warning) =>
    `Warning: ${printable(warning)}`.split('\n'),
  );
  return [
    ...explanation(result),
    ...earlierCaLines(result),
    ...warnings,
    ...(mode === 'status' ? [] : actionLines(result, mode)),
  ];
}

const MAX_ALIKE = 5;

/** A line for each write, but one for a bundle's same write in many namespaces. */
function actionLines({ kind, actions }: Result, mode: ReportMode): string[] {
  const groups = new Map<unknown, [Action, ...Action[]]>();
  for (const [index, action] of actions.entries()) {
    const key =
      kind === 'TrustBundle' ? `${action.verb} ${action.reason} ${nameOf(action)}` : index;
    const group = groups.get(key);
    if (group) group.push(action);
    else groups.set(key, [action]);
  }

  return [...groups.values()].flatMap((alike) => {
    const [first] = alike;
    const line = (what: string, why: string): string[] => {
      const head = `- ${verbOf(first, mode)} ${what}:`;
      // Any other message may quote a cluster's text, which must not make lines of its own.
      const parts = first.reason === 'Granted' ? why.split('\n') : [];
      if (parts.length <= 1) return [oneLine(`${head} ${why}`)];
      return [oneLine(head), ...parts.map((part) => `    ${oneLine(part)}`)];
    };
    if (alike.length <= MAX_ALIKE)
      return alike.flatMap((action) => line(action.object, messageWithTrail(action)));
    const namespaces = [...new Set(alike.map(({ object }) => object.split('/')[1]))];
    const some = namespaces.slice(0, MAX_ALIKE).join(', ');
    const more = namespaces.length > MAX_ALIKE ? ', ...' : '';
    return line(
      `${nameOf(first)} in ${plural(namespaces.length, 'namespace')} (${some}${more})`,
      alike.every(({ message }) => message === first.message) ? first.message : first.reason,
    );
  });
}

/** Without its namespace. */
function nameOf({ object }: Action): string {
  return object.replace(/\/.*\//, ' ');
}
