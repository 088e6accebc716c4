import { type AddCommand, examples, nameOrAll } from '../command.js';

export const addRetire: AddCommand = (program, { sweep }) => {
  program
    .command('retire')
    .summary("stop trusting a certificate's earlier CAs now")
    .description(
      "Drops a certificate's earlier CAs from every caBundle now, as after a key leak. It refuses while a pod may still serve a leaf from one of them.",
    )
    .argument('[name]', 'a certificate in the configuration')
    .option('--all', 'every certificate that certrotor manages')
    .option('--wait', 'stay until the pods serve the new leaf, and restart those that need it')
    .option('--force', 'go ahead without that proof, and accept failed calls')
    .addHelpText(
      'after',
      examples(
        { does: 'After a leak, first move to a new CA', run: 'rotate kueue --ca --wait' },
        { does: 'Then drop the old one, as soon as no pod needs it', run: 'retire kueue --wait' },
      ),
    )
    .action(
      async (
        name: string | undefined,
        { all, wait, force = false }: { all?: boolean; wait?: boolean; force?: boolean },
      ) => {
        await sweep({
          kind: 'request',
          certificate: nameOrAll(name, all),
          intent: { kind: 'retire', force, isWaiting: wait },
          wait,
        });
      },
    );
};
