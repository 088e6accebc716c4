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
    .summary('print a configuration for the webhooks that are installed')
    .description(
      "Finds each webhook service, its targets and its serving Secret, and prints a commented configuration. A Secret that is a guess, or that something else renews, gets mode: monitor. Looks in every context of --kubeconfig, which may be a folder, else in the clusters of the configuration if there is one, else in kubectl's current context. Never writes to a cluster.",
    )
    .option('--targets', 'list the targets of every certificate, so that RBAC can name them')
    .option('--merge', 'add what it lacks to the configuration file, in place')
    .option('--dry-run', 'with --merge: print the outcome, and leave the file alone')
    .addHelpText(
      'after',
      examples(
        { does: 'The current context', run: 'discover > certrotor.yaml' },
        { does: 'For the narrowest RBAC', run: 'discover --targets > certrotor.yaml' },
        { does: 'Add what was installed since', run: 'discover --merge' },
        { does: 'Part of a fleet', run: "discover --kubeconfig ./clusters --cluster 'prod-*'" },
      ),
    )
    .action(async ({ targets, merge, dryRun }: Options, command: Command) => {
      const { kubeconfig } = flags();
      if (kubeconfig && flags().config)
        command.error('error: give --kubeconfig or --config, not both');
      if (!['table', 'yaml'].includes(flags().output))
        command.error('error: discover prints YAML only; leave out -o');
      if (kubeconfig && merge)
        command.error(
          "error: --merge reads the configuration's own clusters; leave out --kubeconfig",
        );
      if (dryRun && !merge) command.error('error: --dry-run goes with --merge');
      const run = merge
        ? (await import('../discover-merge.js')).discoverAndMerge
        : (await import('../discover.js')).discover;
      const all = { ...flags(), targets, dryRun };
      conclude(await run(all, host));
    });
};
