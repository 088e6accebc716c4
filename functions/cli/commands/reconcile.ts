import { type AddCommand, examples, WAIT_HELP } from '../command.js';

export const addReconcile: AddCommand = (program, { sweep }) => {
  program
    .command('reconcile')
    .summary('issue, renew and repair whatever needs it')
    .description(
      'Leaves every cluster with valid certificates and matching caBundles. Safe to run at any time, to stop at any point and to run twice at once.',
    )
    .option('--wait', WAIT_HELP)
    .addHelpText(
      'after',
      examples(
        { does: 'The whole fleet, as a cron job would', run: 'reconcile' },
        {
          does: 'One cluster, staying until its rotations are done',
          run: 'reconcile --cluster staging --wait',
        },
        { does: 'The first of four parts of a large fleet', run: 'reconcile --shard 0/4' },
      ),
    )
    .action(async ({ wait }: { wait?: boolean }) => {
      await sweep({ kind: 'reconcile', wait });
    });
};
