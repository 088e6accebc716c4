import type { Command } from 'commander';
import { type AddCommand, examples } from '../command.js';

interface Options {
  readonly targets?: boolean;
  readonly merge?: boolean;
  readonly dryRun?: boolean;
}

export const addDiscover: AddCommand = (program, { host, flags, conclude }) => {
  program
    .command('discover')
    .summary('write or print a configuration for the webhooks that are installed')
    .description(
      "Finds each webhook service, its targets and its serving Secret, and prints a commented configuration. A Secret that is a guess, or that something else renews, gets mode: monitor. Looks in every context of --kubeconfig, which may be a folder, else in the clusters of the configuration if there is one, else in kubectl's current context. Never writes to a cluster.",
    )
    .option('--targets', 'list the targets of every certificate, so that RBAC can name them')
    .option('--merge', 'create the configuration file, or add to it what it lacks')
    .option('--dry-run', 'with --merge: print the outcome, and leave the file alone')
    .addHelpText(
      'after',
      examples(
        { does: 'Create certrotor.yaml, or add what was installed since', run: 'discover --merge' },
        { does: 'The same for a fleet', run: 'discover --merge --kubeconfig ./clusters' },
        { does: 'For the narrowest RBAC', run: 'discover --merge --targets' },
        {
          does: 'Only print, for part of a fleet',
          run: "discover --kubeconfig ./clusters --cluster 'prod-*'",
        },
      ),
    )
    .action(async ({ targets, merge, dryRun }: Options, command: Command) => {
      const { kubeconfig } = flags();
      if (kubeconfig && flags().config && !merge)
        command.error('error: give --kubeconfig or --config, not both');
      if (!['table', 'yaml'].includes(flags().output))
        command.error('error: discover prints YAML only; leave out -o');
      if (dryRun && !merge) command.error('error: --dry-run goes with --merge');
      const run = merge
        ? (await import('../discover-merge.js')).discoverAndMerge
        : (await import('../discover.js')).discover;
      const all = { ...flags(), targets, dryRun };
      conclude(await run(all, host));
    });
};
