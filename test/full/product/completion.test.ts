import { execFile } from 'node:child_process';
import { mkdir, mkdtemp, rm, symlink, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { delimiter, dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, describe, expect, test } from 'vitest';
import { CLI } from '../../support/cli.js';
import { condaBin, WITH_CONDA } from '../../support/programs/conda.js';
import { obtain } from '../../support/programs/obtain.js';

const shells = await obtain({ name: 'zsh and fish', advice: WITH_CONDA }, [
  () => condaBin(['zsh', 'fish']),
]);
const folder = await mkdtemp(join(tmpdir(), 'certrotor-shells-'));
afterAll(() => rm(folder, { recursive: true }));
await mkdir(join(folder, 'bin'));
await symlink(CLI, join(folder, 'bin/certrotor'));
await writeFile(join(folder, 'fleet.yaml'), '');

async function inShell(shell: string, ...args: string[]): Promise<string> {
  const PATH = [join(folder, 'bin'), shells, dirname(process.execPath), process.env.PATH];
  const env = { PATH: PATH.join(delimiter), HOME: folder, TERM: 'xterm' };
  return (await promisify(execFile)(shell, args, { cwd: folder, env, timeout: 30_000 })).stdout;
}

/** zsh completes only at a terminal. There, Ctrl-G prints the line as the tab has left it. */
const AT_A_TERMINAL = `
  zmodload zsh/zpty
  zpty inner zsh -f -i
  zpty -w inner 'autoload -U compinit; compinit -u -D; source <(certrotor completion zsh)'
  zpty -w inner 'show() { print -r "<:$BUFFER:>" }; zle -N show; bindkey "^G" show; PS1=rea"dy "'
  zpty -r inner seen '*ready *'
  zpty -n -w inner "certrotor $1"$'\\t\\C-g'
  zpty -r inner seen '*<:certrotor*:>*'
  print -r -- \${\${seen##*<:}%%:>*}
  zpty -d inner`;

const lastWordIn = {
  zsh: async (line: string) =>
    (await inShell('zsh', '-f', '-c', AT_A_TERMINAL, 'zsh', line)).trim().split(' ').at(-1),
  async fish(line: string) {
    const script = 'certrotor completion fish | source; complete -C "certrotor $argv[1]"';
    return (await inShell('fish', '-c', script, '--', line)).trim().replace(/\t.*/g, '');
  },
};

describe.for(['zsh', 'fish'] as const)('%s', (shell) => {
  test.for([
    ['unen', 'unenroll'],
    ['rotate --kube', '--kubeconfig'],
    ['status -o y', 'yaml'],
    ['status --output=w', '--output=wide'],
    ['plan --config fl', 'fleet.yaml'],
    ['plan --config=fl', '--config=fleet.yaml'],
  ])('completes %s', async ([line, word]) => {
    expect(await lastWordIn[shell](line!)).toBe(word);
  });
});
