import { type AddCommand, examples } from '../command.js';

export const addCleanup: AddCommand = (program, { sweep }) => {
  program
    .command('cleanup')
    .summary('remove what certrotor made for a webhook that was uninstalled')
    .description(
      "Deletes a certificate's record, and its Secret if certrotor created it. Changes no caBundle, and refuses while the webhook is still in service.",
    )
    .argument('<name>', 'a certificate in the configuration')
    .addHelpText(
      'after',
      examples({
        does: 'After uninstalling Kueue from one cluster',
        run: 'cleanup kueue --cluster staging',
      }),
    )
    .action(async (name: string) => {
      await sweep({ kind: 'cleanup', certificate: name });
    });
};
