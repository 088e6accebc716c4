// Loaded into each serve process, to add its memory and sockets to its log.
import { fstatSync, readdirSync } from 'node:fs';
import process from 'node:process';
import { setInterval } from 'node:timers';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';

setFlagsFromString('--expose-gc');
const collectGarbage = runInNewContext('gc');
const parent = process.ppid;

function isSocket(descriptor) {
  try {
    return fstatSync(Number(descriptor)).isSocket();
  } catch {
    // The listing's own descriptor is closed by now.
    return false;
  }
}

setInterval(() => {
  // A soak that was killed outright could not stop us.
  if (process.ppid !== parent) process.exit(1);
  collectGarbage();
  const { heapUsed, external, rss } = process.memoryUsage();
  const sample = {
    heap: (heapUsed + external) / 2 ** 20,
    rss: rss / 2 ** 20,
    sockets: readdirSync('/dev/fd').filter(isSocket).length,
  };
  process.stderr.write(`${JSON.stringify({ level: 'debug', msg: 'probe', ...sample })}\n`);
}, 2000).unref();
