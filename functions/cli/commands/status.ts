import { type AddCommand, examples } from '../command.js';

export const addStatus: AddCommand = (program, { sweep }) => {
  program
    .command('status')
    .summary('judge each certificate in each cluster')
    .description('Gives a verdict for each certificate in each cluster, worst first. Never writes.')
    .option('--live', 'also check what each ready pod really serves')
    .addHelpText(
      'after',
      examples(
        { does: 'The whole fleet', run: 'status' },
        { does: 'What the pods serve, as a page', run: 'status --live -o html > status.html' },
        {
          does: 'Two regions, for a script',
          run: "status --cluster 'eu-*' --cluster 'us-*' -o json",
        },
      ),
    )
    .action(async ({ live }: { live?: boolean }) => {
      await sweep({ kind: 'status', live });
    });
};
