import { InvalidArgumentError } from 'commander';
import { type State, STATES } from '../../../lib/job/result.js';
import { suggest } from '../../../lib/util/words.js';
import { type AddCommand, examples, probingFor, withLiveFlags } from '../command.js';

interface Flags {
  readonly live?: boolean;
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

export const addStatus: AddCommand = (program, { sweep }) => {
  withLiveFlags(program.command('status'))
    .summary('judge each certificate in each cluster')
    .description(
      'Gives a verdict for each certificate in each cluster, by what its pods serve, worst first. A failure that --state hides still gives exit code 1. Never writes.',
    )
    .argument('[name]', 'only this certificate or trust bundle')
    .option(
      '--state <states>',
      `only results in these states, repeated or with commas: ${STATES.join(', ')}`,
      moreStates,
    )

    .addHelpText(
      'after',
      examples(
        { does: 'The whole fleet', run: 'status' },
        { does: 'One certificate in production', run: 'status kueue --selector env=prod' },
        { does: 'What fails, for a spreadsheet', run: 'status --state broken,unreachable -o csv' },
        { does: 'As a page', run: 'status -o html > status.html' },
        {
          does: 'Two regions, for a script',
          run: "status --cluster 'eu-*' --cluster 'us-*' -o json",
        },
      ),
    )
    .action(async (name: string | undefined, { live, state }: Flags) => {
      await sweep({ kind: 'status', probing: probingFor(live) }, { name, states: state });
    });
};
