import type { Command } from 'commander';
import { type AddCommand, examples } from '../command.js';

interface Options {
  readonly kubeconfig?: string;
  readonly targets?: boolean;
}

export const addDiscover: AddCommand = (program, { host, flags, conclude }) => {
  program
    .command('discover')
    .summary('print a configuration for the webhooks that are installed')
    .description(
      "Finds each webhook service, its targets and its serving Secret, and prints a commented configuration. A Secret that is a guess, or that something else renews, gets mode: monitor. Looks in the clusters of --kubeconfig, else of the configuration if there is one, else in kubectl's current context. Never writes.",
    )
    .option('--kubeconfig <path>', 'every context of this file, or of the files in this folder')
    .option('--targets', 'list the targets of every certificate, so that RBAC can name them')
    .addHelpText(
      'after',
      examples(
        { does: 'The current context', run: 'discover > certrotor.yaml' },
        { does: 'For the narrowest RBAC', run: 'discover --targets > certrotor.yaml' },
        { does: 'Part of a fleet', run: "discover --kubeconfig ./clusters --cluster 'prod-*'" },
      ),
    )
    .action(async ({ kubeconfig, targets }: Options, command: Command) => {
      if (kubeconfig === '') command.error('error: --kubeconfig is empty');
      if (kubeconfig && flags().config)
        command.error('error: give --kubeconfig or --config, not both');
      if (!['table', 'yaml'].includes(flags().output))
        command.error('error: discover prints YAML only; leave out -o');
      const { discover } = await import('../discover.js');
      conclude(await discover({ ...flags(), kubeconfig, targets }, host));
    });
};
