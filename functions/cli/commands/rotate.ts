import { InvalidArgumentError } from 'commander';
import { randomUUID } from 'node:crypto';
import { type AddCommand, examples, nameOrAll, WAIT_HELP } from '../command.js';

interface Flags {
  readonly all?: boolean;
  readonly ca?: boolean;
  readonly dryRun?: boolean;
  readonly waves?: boolean;
  readonly wait?: boolean;
  readonly requestId?: string;
}

function parseRequestId(text: string): string {
  if (/^\P{Cc}{1,128}$/u.test(text)) return text;
  throw new InvalidArgumentError('Give 1 to 128 printable characters.');
}

export const addRotate: AddCommand = (program, { host, sweep }) => {
  program
    .command('rotate')
    .summary('renew a certificate now')
    .description(
      'Renews a certificate now. With --ca, stages a new CA; the leaf moves to it after propagationDelay, under --wait or in a later reconcile.',
    )
    .argument('[name]', 'a certificate in the configuration')
    .option('--all', 'every certificate that certrotor manages')
    .option('--ca', 'replace its CA too')
    .option('--wait', WAIT_HELP)
    .option('--waves', 'one wave of rollout.waves after another, staying through each and its soak')
    .option('--dry-run', 'show what would be written')
    .option(
      '--request-id <id>',
      'the same ID twice rotates once (default: a random one)',
      parseRequestId,
    )
    .addHelpText(
      'after',
      examples(
        { does: 'A new key and leaf', run: 'rotate kueue' },
        {
          does: 'A new CA, from a job that may be retried',
          run: 'rotate kueue --ca --wait --request-id change-4821',
        },
        { does: 'After a leak, every CA, canaries first', run: 'rotate --all --ca --waves' },
      ),
    )
    .action(async (name: string | undefined, flags: Flags) => {
      const requestId = flags.requestId ?? randomUUID();
      const intent = { kind: 'rotate', scope: flags.ca ? 'ca' : 'leaf', requestId } as const;
      const outcome = await sweep({
        kind: 'request',
        certificate: nameOrAll(name, flags.all),
        intent,
        wait: flags.wait,
        plan: flags.dryRun,
        inWaves: flags.waves,
      });
      if (outcome === 'failed' && flags.requestId === undefined && !flags.dryRun) {
        host.stderr.write(
          `To try again without rotating any cluster twice, add --request-id ${requestId}\n`,
        );
      }
    });
};
