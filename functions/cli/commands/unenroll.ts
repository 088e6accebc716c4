import { type AddCommand, examples } from '../command.js';
import type { UnenrollFlags } from '../enroll.js';
import { hubAccountOption, objectName } from '../object-flags.js';

export const addUnenroll: AddCommand = (program, { host, flags, conclude }) => {
  program
    .command('unenroll')
    .summary('take clusters out of the fleet, and leave their webhooks working')
    .description(
      "With an administrator's context: releases the certificates, and removes the RBAC, the account and the stored credential. It refuses during a rotation. The contexts are kubectl's, or those of --kubeconfig. The hub is the current one, or --context. Safe to run again.",
    )
    .argument('<name...>', 'a cluster of the fleet')
    .option('--dry-run', 'show what would be removed')
    .option('--force', 'go on past a cluster that is gone, or a certificate that is not released')
    .option('--name <name>', 'as given to an enroll that stored no credential', objectName)
    .addOption(hubAccountOption())
    .addHelpText(
      'after',
      examples(
        { does: 'Leave one cluster', run: 'unenroll staging' },
        { does: 'Forget one that was deleted', run: 'unenroll preview-41 --force' },
      ),
    )
    .action(async (names: string[], own: UnenrollFlags) => {
      const { unenrollAndReport } = await import('../enroll.js');
      conclude(await unenrollAndReport(names, { ...flags(), ...own }, host));
    });
};
