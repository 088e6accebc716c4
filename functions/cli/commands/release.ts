import { type AddCommand, examples, nameOrAll } from '../command.js';

export const addRelease: AddCommand = (program, { sweep }) => {
  program
    .command('release')
    .summary('stop managing a certificate, and leave it working')
    .description(
      "Removes certrotor's record and marks, and says when the certificate will expire. Changes no certificate and no caBundle, and refuses during a rotation.",
    )
    .argument('[name]', 'a certificate in the configuration')
    .option('--all', 'every certificate that certrotor manages')
    .addHelpText(
      'after',
      examples({
        does: 'Leave one cluster, once nothing sweeps it',
        run: 'release --all --cluster staging',
      }),
    )
    .action(async (name: string | undefined, { all }: { all?: boolean }) => {
      await sweep({
        kind: 'request',
        certificate: nameOrAll(name, all),
        intent: { kind: 'release' },
      });
    });
};
