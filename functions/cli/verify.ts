import { existsSync } from 'node:fs';
import { loadFleet } from '../../lib/clusters/fleet.js';
import { type SoughtCa, verifyAbsent } from '../../lib/inspect/verify.js';
import { isFailure } from '../../lib/job/result.js';
import { readCertificates } from '../../lib/pki/certificate.js';
import { formatJson } from '../../lib/report/json.js';
import { formatTable } from '../../lib/report/table.js';
import { painterFor } from '../../lib/report/terminal.js';
import { UsageError } from '../../lib/util/errors.js';
import { readTextFile } from '../../lib/util/text.js';
import { findScope } from '../find-config.js';
import type { CommonFlags, ExitStatus, Host } from './command.js';

/** A fingerprint is as `status -o json` gives it, or `openssl x509 -fingerprint -sha256`. */
async function soughtIn(text: string): Promise<SoughtCa[]> {
  const fingerprint = text
    .trim()
    .toLowerCase()
    .replace(/^sha256( fingerprint=|:)/, '')
    .replaceAll(':', '');
  if (/^[\da-f]{64}$/.test(fingerprint)) return [{ fingerprint }];

  // What was given is not quoted unless it names a file: it may be a pasted key.
  if (!existsSync(text))
    throw new UsageError(
      '--absent-ca names no file, and is not the SHA-256 of a certificate in 64 hexadecimal digits',
    );
  const cas = readCertificates(await readTextFile(text));
  if (cas.length === 0) throw new UsageError(`--absent-ca: ${text} holds no certificate in PEM`);
  return cas;
}

export async function verify(
  absentCa: string,
  flags: CommonFlags,
  host: Host,
): Promise<ExitStatus> {
  const { stdout, clock, signal } = host;
  const cas = await soughtIn(absentCa);
  const { config, env, selection } = await findScope(host.env, flags);
  const fleet = await loadFleet(config, { env, clock }, selection, flags.shard);
  const results = await verifyAbsent(fleet, cas, signal);
  const paint = painterFor(stdout, env);
  stdout.write(
    flags.output === 'json'
      ? formatJson(results)
      : formatTable(results, { mode: 'status', now: clock.now(), paint, verbose: flags.verbose }),
  );
  return results.some(isFailure) ? 'failed' : 'fine';
}
