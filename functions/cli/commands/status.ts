import { examples } from '../command.js';
import type { AddCommand } from '../command.js';

export const addStatus: AddCommand = (program, { sweep }) => {
  program
    .command('status')
    .summary('judge each certificate in each cluster')
    .description('Gives a verdict for each certificate in each cluster, worst first. Never writes.')
    .addHelpText(
      'after',
      examples(
        { does: 'The whole fleet', run: 'status' },
        {
          does: 'Two regions, for a script',
          run: "status --cluster 'eu-*' --cluster 'us-*' -o json",
        },
      ),
    )
    .action(async () => {
      await sweep({ mode: 'status' });
    });
};
