import { type AddCommand, examples } from '../command.js';

export const addClusters: AddCommand = (program, { host, flags, conclude }) => {
  program
    .command('clusters')
    .summary('list the fleet, and check the access to each cluster')
    .description(
      'Lists each cluster with its source and labels, whether it answers, the permissions that it lacks, and when its credential expires. Worst first. Never writes.',
    )
    .option('--watch', 'also check what `serve --watch` needs')
    .addHelpText(
      'after',
      examples(
        { does: 'The whole fleet', run: 'clusters' },
        { does: 'A new member, for a script', run: 'clusters --cluster prod-7 -o json' },
      ),
    )
    .action(async ({ watch = false }: { readonly watch?: boolean }) => {
      const { reportClusters } = await import('../clusters.js');
      conclude(await reportClusters({ ...flags(), watch }, host));
    });
};
