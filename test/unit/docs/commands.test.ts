import { Command, CommanderError } from 'commander';
import { expect, it, vi } from 'vitest';
import { runProgram } from '../../../functions/cli/program.js';
import { systemClock } from '../../../lib/util/time.js';
import {
  codeSpans,
  commandsIn,
  helpExamples,
  invocations,
  PAGES,
  read,
  shellExamples,
} from './manual.js';

/** What the manual writes in place of one. */
const FINGERPRINT = /^(SHA256|\$LEAKED|\$\(openssl .*)$/;

/** The real program with every action left out, so that a command line is parsed and not run. */
async function parse(args: readonly string[]) {
  const { action } = Command.prototype;
  const spy = vi.spyOn(Command.prototype, 'action').mockImplementation(function (this: Command) {
    return action.call(this, () => undefined);
  });
  let printed = '';
  const output = { write: (text: string) => Boolean((printed += text)) };
  const { signal } = new AbortController();
  try {
    const filled = args.map((arg) => (FINGERPRINT.test(arg) ? 'ab'.repeat(32) : arg));
    await runProgram(filled, {
      env: {},
      stdout: output,
      stderr: output,
      clock: systemClock,
      signal,
    });
    return { printed };
  } catch (error) {
    if (!(error instanceof CommanderError)) throw error;
    return { printed, refusal: error.exitCode === 0 ? undefined : error.code };
  } finally {
    spy.mockRestore();
  }
}

const help = async (...command: string[]) => (await parse([...command, '--help'])).printed;
const COMMANDS = commandsIn(await help());

/** A sentence may name a command or a flag without its argument. */
const INCOMPLETE = [
  'commander.missingArgument',
  'commander.optionMissingArgument',
  'commander.missingMandatoryOptionValue',
];

/** `certrotor plan`, `status --live`, and synopses such as `wait NAME [--timeout DURATION]`. */
function mentions(markdown: string) {
  return codeSpans(markdown)
    .map((span) => (COMMANDS.includes(span.split(' ')[0] ?? '') ? `certrotor ${span}` : span))
    .map((span) => span.replace(/<.*?>|[[\]]/g, '').replaceAll('DURATION', '1m'))
    .flatMap((span) => invocations(span.replace(/\b[A-Z]+\b/g, (name) => name.toLowerCase())))
    .filter(({ args }) => args.length > 0);
}

it('a documented command line with a wrong command, flag or value is noticed', async () => {
  const page = '```sh\ncertrotor renew\ntrue && certrotor plan --dry\ncertrotor plan -o html\n```';
  const refusals = [];
  for (const { args } of shellExamples(page)) refusals.push((await parse(args)).refusal);
  expect(refusals).toEqual([
    'commander.unknownCommand',
    'commander.unknownOption',
    'commander.error',
  ]);
});

it.each(PAGES)('every certrotor command line in %s parses', async (page) => {
  const faults = [];
  for (const { args } of shellExamples(read(page))) {
    const { refusal, printed } = await parse(args);
    if (refusal) faults.push({ args, printed });
  }
  for (const { args } of mentions(read(page))) {
    const { refusal, printed } = await parse(args);
    if (refusal && !INCOMPLETE.includes(refusal)) faults.push({ args, printed });
  }
  expect(faults).toEqual([]);
});

it.each(['certrotor', ...COMMANDS])('the help of %s has examples that parse', async (name) => {
  const examples = helpExamples(await (name === 'certrotor' ? help() : help(name)));
  expect(examples).not.toEqual([]);
  for (const { args } of examples) expect(await parse(args)).not.toHaveProperty('refusal');
});

it('the page of commands has a generated part for each', () => {
  const parts = read('docs/reference/commands.md').match(/(?<=generated: command )\S+/g);
  expect(parts?.sort()).toEqual([...COMMANDS].sort());
});
