// Runs before any dependency is installed, so it uses nothing but Node.
import { spawnSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';

const root = new URL('..', import.meta.url);
const read = (path) => JSON.parse(readFileSync(new URL(path, root), 'utf8'));

function checkNode() {
  const floor = read('package.json').engines.node.replace('>=', '');
  if (process.versions.node.localeCompare(floor, 'en', { numeric: true }) < 0) {
    console.error(`certrotor needs Node ${floor} or newer, and this is ${process.version}.`);
    process.exit(1);
  }
}

/** npm writes what it installed to node_modules/.package-lock.json, as its last step. */
function matchesLockfile() {
  const receipt = 'node_modules/.package-lock.json';
  if (!existsSync(new URL(receipt, root))) return false;
  const installed = read(receipt).packages;
  return Object.entries(read('package-lock.json').packages).every(([path, wanted]) => {
    if (path === '') return true;
    // Optional packages for other platforms are in the lockfile, and rightly not installed.
    return path in installed ? installed[path].version === wanted.version : wanted.optional;
  });
}

checkNode();
if (!matchesLockfile()) {
  const args = ['ci', '--include=dev', '--no-audit', '--no-fund'];
  const { status, error } = spawnSync('npm', args, { cwd: root, stdio: 'inherit' });
  if (error) console.error(`Cannot run npm: ${error.message}`);
  process.exit(status ?? 1);
}
