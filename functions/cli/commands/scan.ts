import { type Command, Option } from 'commander';
import { parseDuration } from '../../../lib/util/time.js';
import { type AddCommand, DEFAULT_WITHIN, examples, parsed, withLiveFlags } from '../command.js';
import { type NarrowingFlags, narrowingOf, withNarrowingFlags } from '../narrowing-flags.js';
import type { ScanFlags } from '../scan.js';

const duration = (text: string): number => parsed(parseDuration, text);

export const addScan: AddCommand = (program, { host, flags, conclude }) => {
  withLiveFlags(withNarrowingFlags(program.command('scan')))
    .summary('tell which webhooks will break, when, and how badly; needs no configuration')
    .description(
      "Judges each server that an API server calls: whether calls arrive, what its pods serve, what expires first, who owns it, whether anything renews it, and what fails with it. Looks in every context of --kubeconfig, which may be a folder, else in the clusters of the configuration if there is one, else in kubectl's current context. Works without access to Secrets, and says what it could not see. Never writes.",
    )
    .addOption(
      new Option('--within <duration>', 'how soon an expiry that nothing renews is Due')
        .argParser(duration)
        .default(DEFAULT_WITHIN, '30d'),
    )
    .option<string[] | undefined>(
      '--dial <glob>',
      'connect from here to the URL webhooks whose host matches; repeatable',
      (glob, earlier = []) => [...earlier, glob],
    )
    .addHelpText(
      'after',
      examples(
        { does: 'The current context', run: 'scan' },
        { does: 'A fleet, a quarter ahead', run: 'scan --kubeconfig ./clusters --within 90d' },
        { does: 'One namespace, with everything', run: 'scan -n kueue-system -o wide' },
        { does: 'As a page', run: 'scan -o html > scan.html' },
        { does: 'For a spreadsheet', run: 'scan -o csv > scan.csv' },
      ),
    )
    .action(
      async (name: string | undefined, options: ScanFlags & NarrowingFlags, command: Command) => {
        const { live, dial } = options;
        if (flags().kubeconfig && flags().config)
          command.error('error: give --kubeconfig or --config, not both');
        if (dial && live === false) command.error('error: give --dial or --no-live, not both');
        const { scan } = await import('../scan.js');
        conclude(await scan({ ...flags(), ...options }, narrowingOf(name, options), host));
      },
    );
};
