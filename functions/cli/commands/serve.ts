import { examples } from '../command.js';
import type { AddCommand } from '../command.js';

interface ServeFlags {
  readonly port?: string;
  readonly host: string;
  readonly watch?: boolean;
}

export const addServe: AddCommand = (program, { host, flags }) => {
  program
    .command('serve')
    .summary('keep running: sweep on a schedule, and repair on events')
    .description(
      'Sweeps the fleet on the configured schedule, takes CloudEvents at POST /, and serves /healthz, /readyz, /metrics and /status. Logs JSON to stderr. On SIGTERM it finishes its work and exits with 0.',
    )
    .option('--port <number>', 'the port, or 0 for any free one (default: $PORT, else 8080)')
    .option('--host <address>', 'any but loopback needs authentication', '127.0.0.1')
    .option('--watch', 'watch every cluster, and repair a change as it happens')
    .addHelpText(
      'after',
      examples(
        { does: 'A plain process that repairs at once', run: 'serve --watch' },
        { does: 'In a container, taking events', run: 'serve --host 0.0.0.0' },
      ),
    )
    .action(async ({ port, host: address, watch }: ServeFlags) => {
      host.runUntilStopped?.();
      const { serve } = await import('../../server/serve.js');
      await serve({ ...flags(), port, address, watch }, host);
    });
};
