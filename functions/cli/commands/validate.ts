import type { Command } from 'commander';
import { type AddCommand, examplesWith } from '../command.js';

const EXIT_CODES = `
Exit codes:
  0  the configuration is valid
  2  it is not, or bad usage`;

export const addValidate: AddCommand = (program, { host, flags }) => {
  program
    .command('validate')
    .summary('check the configuration, with no cluster')
    .description(
      'Refuses what serve and reconcile would refuse from the file alone. It contacts nothing, runs no command and reads no other file.',
    )
    .addHelpText(
      'after',
      examplesWith(EXIT_CODES, [
        { does: 'In a pull request', run: 'validate --config fleet/certrotor.yaml' },
        { does: 'For a fleet that is run in shards', run: 'validate --shard 0/4' },
      ]),
    )
    .action(async (_: unknown, command: Command) => {
      const { globs, selector } = flags().selection;
      if (globs ?? selector)
        command.error('error: validate checks the whole file; leave out --cluster and --selector');
      const { validate } = await import('../validate.js');
      await validate(flags(), host);
    });
};
