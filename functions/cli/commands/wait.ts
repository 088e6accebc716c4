import { Option } from 'commander';
import { MINUTE, parseDuration } from '../../../lib/util/time.js';
import { examples, parsed } from '../command.js';
import type { AddCommand } from '../command.js';
import type { WaitFlags } from '../wait.js';

const parseTimeout = (text: string): number => parsed(parseDuration, text);

export const addWait: AddCommand = (program, { host, flags, conclude }) => {
  program
    .command('wait')
    .summary('wait until a certificate is valid and trusted')
    .description(
      'Returns once the certificate is valid and every target trusts it, in every selected cluster that has it. At the timeout, says what is lacking and exits 1. Never writes.',
    )
    .argument('<name>', 'a certificate in the configuration')
    .addOption(
      new Option('--timeout <duration>', 'when to give up')
        .argParser(parseTimeout)
        .default(5 * MINUTE, '5m'),
    )
    .option('--cert-dir <folder>', 'also wait until it and its key are mounted here; one cluster')
    .addHelpText(
      'after',
      examples(
        { does: 'Hold a pipeline until the webhook is trusted', run: 'wait kueue --timeout 2m' },
        { does: 'As an init container', run: 'wait kueue --cert-dir /etc/webhook/certs' },
      ),
    )
    .action(async (name: string, own: WaitFlags) => {
      const { waitAndReport } = await import('../wait.js');
      conclude(await waitAndReport(name, { ...flags(), ...own }, host));
    });
};
