import { Argument, type Command } from 'commander';
import { type AddCommand, examplesWith } from '../command.js';
import { SCRIPTS } from '../completion-scripts.js';

export const addCompletion: AddCommand = (program, { host, flags }) => {
  program
    .command('completion')
    .summary('print a script that completes commands and flags in a shell')
    .description(
      'Prints a script that completes commands, flags, their choices and paths. It asks the certrotor on your PATH each time, so an upgrade needs no new script.',
    )
    .addArgument(new Argument('<shell>', 'the shell').choices(Object.keys(SCRIPTS)))
    .addHelpText(
      'after',
      examplesWith('', [
        {
          does: 'For bash, with bash-completion',
          run: 'completion bash > ~/.local/share/bash-completion/completions/certrotor',
        },
        { does: 'For zsh', run: 'completion zsh > "${fpath[1]}/_certrotor"' },
        { does: 'For fish', run: 'completion fish > ~/.config/fish/completions/certrotor.fish' },
      ]),
    )
    .action((shell: keyof typeof SCRIPTS, _: unknown, command: Command) => {
      if (flags().output !== 'table')
        command.error('error: completion prints a script; leave out -o');
      host.stdout.write(SCRIPTS[shell]);
    });
};
