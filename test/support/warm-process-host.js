// Runs a program again for each message. Only its entry is evaluated anew: what that imports stays
// loaded and compiled. An uncaught error ends this process, as it would the program's own.
import { pathToFileURL } from 'node:url';
import './end-with-parent.js';
import { clock } from './clock.js';

let runs = 0;

process.on('message', async ({ program, args, folder, env, clock: time }) => {
  const printed = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr'])
    process[name].removeAllListeners('error').write = (text) => Boolean((printed[name] += text));
  for (const name of Object.keys(process.env)) delete process.env[name];
  Object.assign(process.env, env);
  Object.assign(clock, time);
  process.chdir(folder);
  process.argv = [process.execPath, program, ...args];
  // Node's own code for an entry that never finishes.
  let code = 13;

  // A command has ended when its process would: once nothing is left to wait for.
  process.channel.unref();
  process.once('beforeExit', () => {
    process.removeAllListeners('SIGINT').removeAllListeners('SIGTERM');
    process.channel.ref();
    process.send({ code, ...printed });
  });
  process.exitCode = 0;
  await import(`${pathToFileURL(program)}?run=${++runs}`);
  code = process.exitCode;
});
