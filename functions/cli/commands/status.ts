import { type AddCommand, examples, probingFor, withLiveFlags } from '../command.js';
import { type NarrowingFlags, narrowingOf, withNarrowingFlags } from '../narrowing-flags.js';

interface Flags extends NarrowingFlags {
  readonly live?: boolean;
}

export const addStatus: AddCommand = (program, { sweep }) => {
  withLiveFlags(withNarrowingFlags(program.command('status')))
    .summary('judge each certificate in each cluster')
    .description(
      'Gives a verdict for each certificate in each cluster, by what its pods serve, worst first. Never writes.',
    )
    .addHelpText(
      'after',
      examples(
        { does: 'The whole fleet', run: 'status' },
        { does: 'One certificate in production', run: 'status kueue --selector env=prod' },
        { does: "The webhook that an API server's error names", run: 'status vpod.kb.io' },
        { does: 'One namespace, with everything', run: 'status -n kueue-system -o wide' },
        { does: 'What fails, for a spreadsheet', run: 'status --state broken,unreachable -o csv' },
        { does: 'As a page', run: 'status -o html > status.html' },
        {
          does: 'Two regions, for a script',
          run: "status --cluster 'eu-*' --cluster 'us-*' -o json",
        },
      ),
    )
    .action(async (name: string | undefined, flags: Flags) => {
      await sweep({ kind: 'status', probing: probingFor(flags.live) }, narrowingOf(name, flags));
    });
};
