// npm runs this for `npm pack`, `npm link` and an install from git, which all need dist/, and for
// `npm ci` in a checkout, which does not. An install from git runs it twice.
import { spawnSync } from 'node:child_process';
import { readdirSync, realpathSync, statSync } from 'node:fs';
import { join } from 'node:path';

const SOURCE_FOLDERS = ['functions', 'lib', 'scripts'];
const SOURCE_FILES = ['package.json', 'tsconfig.json', 'node_modules/.package-lock.json'];
const OUTPUTS = ['dist/functions/library.d.ts', 'dist/bundle/npm/THIRD-PARTY-NOTICES.txt'];

/** A project that depends on our git URL runs `npm ci` too, but from its own folder. */
function isOwnCleanInstall() {
  const { npm_command: command, npm_config_local_prefix: project } = process.env;
  return command === 'ci' && project !== undefined && realpathSync(project) === realpathSync('.');
}

function isBuilt() {
  const changedAt = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;
  const within = (folder) => readdirSync(folder, { recursive: true }).map((f) => join(folder, f));
  const sources = [...SOURCE_FILES, ...SOURCE_FOLDERS, ...SOURCE_FOLDERS.flatMap(within)];
  return Math.min(...OUTPUTS.map(changedAt)) > Math.max(...sources.map(changedAt));
}

if (!isOwnCleanInstall() && !isBuilt()) {
  // To stderr, because callers of `npm pack` read the tarball's name from stdout.
  const { status } = spawnSync('npm run build', { shell: true, stdio: ['ignore', 2, 2] });
  process.exit(status ?? 1);
}
