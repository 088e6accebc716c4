import { type AddCommand, examples, WAIT_HELP } from '../command.js';

export const addReconcile: AddCommand = (program, { host, sweep }) => {
  program
    .command('reconcile')
    .summary('issue, renew and repair whatever needs it')
    .description(
      'Leaves every cluster with valid certificates and matching caBundles. Safe to run at any time, to stop at any point and to run twice at once.',
    )
    .option('--wait', WAIT_HELP)
    .option(
      '--schedule <cron>',
      'how often this command is run: it stays up to 4m for what cannot wait for the next run, and refuses lifetimes that are too short',
    )
    .addHelpText(
      'after',
      examples(
        { does: 'The whole fleet', run: 'reconcile' },
        { does: 'From a cron job', run: "reconcile --schedule '*/5 * * * *'" },
        {
          does: 'One cluster, staying until its rotations are done',
          run: 'reconcile --cluster staging --wait',
        },
        { does: 'The first of four parts of a large fleet', run: 'reconcile --shard 0/4' },
      ),
    )
    .action(async ({ wait, schedule }: { wait?: boolean; schedule?: string }) => {
      const { intervalOf } = await import('../../../lib/config/pace.js');
      const startedAt = host.clock.now();
      await sweep({
        kind: 'reconcile',
        wait,
        schedule:
          schedule === undefined ? undefined : { interval: intervalOf(schedule), startedAt },
      });
    });
};
