import { type AddCommand, examples, nameOrAll } from '../command.js';

export const addRetire: AddCommand = (program, { sweep }) => {
  program
    .command('retire')
    .summary("stop trusting a certificate's earlier CAs now")
    .description(
      "Drops a certificate's earlier CAs from every caBundle now, as after a key leak. A pod that still serves a leaf from one of them fails its requests.",
    )
    .argument('[name]', 'a certificate in the configuration')
    .option('--all', 'every certificate that certrotor manages')
    .option('--force', 'go ahead without proof that every ready pod serves the new leaf')
    .addHelpText(
      'after',
      examples(
        { does: 'After a leak, first move to a new CA', run: 'rotate kueue --ca --wait' },
        { does: 'Then, once the pods serve the new leaf, drop the old one', run: 'retire kueue' },
      ),
    )
    .action(
      async (
        name: string | undefined,
        { all, force = false }: { all?: boolean; force?: boolean },
      ) => {
        await sweep({
          kind: 'request',
          certificate: nameOrAll(name, all),
          intent: { kind: 'retire', force },
        });
      },
    );
};
