import { type AddCommand, examplesWith } from '../command.js';
import { version } from '../version.js';

export const addVersion: AddCommand = (program, { host, flags }) => {
  program
    .command('version')
    .summary('print the version')
    .description('Prints the version of certrotor, and of the Node.js that runs it.')
    .addHelpText('after', examplesWith('', [{ does: 'For a script', run: 'version -o json' }]))
    .action(async () => {
      const { output } = flags();
      const { formatData } = await import('../../../lib/report/data.js');
      const about = {
        version: version(),
        nodeVersion: process.versions.node,
        platform: `${process.platform}/${process.arch}`,
      };
      host.stdout.write(
        output === 'table'
          ? `certrotor ${about.version} (Node.js ${about.nodeVersion}, ${about.platform})\n`
          : formatData(about, output),
      );
    });
};
