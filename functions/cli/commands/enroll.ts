import type { Command } from 'commander';
import { type AddCommand, examples } from '../command.js';
import type { EnrollFlags } from '../enroll.js';
import { hubAccountOption, moreLabels, namespaceName, objectName } from '../object-flags.js';

export const addEnroll: AddCommand = (program, { host, flags, conclude }) => {
  program
    .command('enroll')
    .summary('add clusters to the fleet, or bring their rights up to date')
    .description(
      "With an administrator's context: applies the least RBAC, makes a credential that renews itself, proves it, and stores it where the configuration reads clusters. The administrator's own is never stored. The contexts are kubectl's, or those of --kubeconfig. The hub is the current one, or --context. Safe to run again.",
    )
    .argument('[context...]', "an administrator's context, whose name the cluster gets")
    .option('--all', 'every context')
    .option('--labels <labels>', 'for clusterSelector to choose by, as KEY=VALUE,...', moreLabels)
    .option('--dry-run', 'show every object and right, and write nothing')
    .option('--name <name>', 'of the account and its roles (default: certrotor-fleet)', objectName)
    .option('--namespace <name>', 'of the account (default: kube-system)', namespaceName)
    .addOption(hubAccountOption())
    .option('--force', "replace an enrollment of that name which is not this fleet's")
    .addHelpText(
      'after',
      examples(
        { does: 'Every cluster that kubectl knows', run: 'enroll --all' },
        { does: 'Two more, with a label', run: 'enroll prod-7 prod-8 --labels env=prod' },
        { does: 'What a change of the configuration needs', run: 'enroll --all --dry-run' },
      ),
    )
    .action(async (names: string[], own: EnrollFlags, command: Command) => {
      if (names.length > 0 === Boolean(own.all))
        command.error(
          `error: give ${own.all ? 'contexts or --all, not both' : 'a context, or --all'}`,
        );
      const { enrollAndReport } = await import('../enroll.js');
      conclude(await enrollAndReport(names, { ...flags(), ...own }, host));
    });
};
