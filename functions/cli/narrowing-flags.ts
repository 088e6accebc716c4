// The NAME, --namespace and --state of `scan` and `status`.

import { type Command, InvalidArgumentError, Option } from 'commander';
import { type State, STATES } from '../../lib/job/result.js';
import { IN_ERROR } from '../../lib/kube/names.js';
import { suggest } from '../../lib/util/words.js';
import { given, type Narrowing } from './command.js';

export interface NarrowingFlags {
  readonly namespace?: string;
  readonly state?: readonly State[];
}

function moreStates(text: string, earlier: readonly State[] = []): State[] {
  const states = text.split(',').map((part) => {
    const word = part.trim();
    const state = STATES.find((each) => each.toLowerCase() === word.toLowerCase());
    if (!state) throw new InvalidArgumentError(`"${word}" is no state; ${suggest(word, STATES)}`);
    return state;
  });
  return [...new Set([...earlier, ...states])];
}

export function withNarrowingFlags(command: Command): Command {
  return command
    .argument(
      '[name]',
      "only this one: its name in the results, NAMESPACE/SERVICE, or a webhook's name",
      given,
    )
    .option('-n, --namespace <name>', 'only what is in this namespace', given)
    .addOption(
      new Option(
        '--state <states>',
        'only results in these states, repeated or with commas; a failure that it hides still gives exit code 1',
      )
        .choices(STATES)
        .argParser(moreStates),
    );
}

export function narrowingOf(name: string | undefined, flags: NarrowingFlags): Narrowing {
  return {
    name: IN_ERROR.exec(name ?? '')?.[1] ?? name,
    namespace: flags.namespace,
    states: flags.state,
  };
}
