// Holds certrotor's reading of unusual chains against a real API server's.
import { afterAll, expect } from 'vitest';
import { bundlePem, readBundle } from '../../../lib/pki/bundle.js';
import { KEY_USAGE, readChain, SERVER_AUTH } from '../../../lib/pki/certificate.js';
import { allowsServerAuth } from '../../../lib/pki/chain.js';
import { issueLeaf } from '../../../lib/pki/issue.js';
import { PrivateKey } from '../../../lib/pki/key.js';
import { covers } from '../../../lib/pki/names.js';
import { whyNotWritable } from '../../../lib/pki/writable.js';
import { checkTls } from '../../../lib/servers/tls.js';
import { drawChain, type DrawnChain } from '../../support/chains/draw.js';
import { HOST, type Offer, startJudge } from '../../support/chains/judge.js';
import { startControlPlane } from '../../support/cluster/control-plane.js';
import { DAY } from '../../support/pki.js';
import { oldControlPlaneBinaries } from '../../support/programs/binaries.js';
import { useCluster } from '../../support/scenario.js';
import { seeds } from '../../unit/certificates/model/scheduler.js';

// OLD_KUBERNETES=1 asks 1.18, which admits much that current versions refuse. The failure lists that.
const { plane, test } = await useCluster(async () =>
  startControlPlane(process.env.OLD_KUBERNETES ? await oldControlPlaneBinaries() : undefined),
);
const judge = await startJudge(plane);
afterAll(judge.stop);

interface Case extends Offer {
  readonly story: string;
  readonly isWritable: boolean;
}

/** The chain as it was drawn, and what certrotor would make of it. */
async function casesOf({ pairs, served, caBundle, story }: DrawnChain): Promise<Case[]> {
  const { key } = pairs[0]!;
  const drawn = { cert: served, key, caBundle, story, isWritable: false };
  const [leaf, ...cas] = readChain(pairs.map(({ cert }) => cert).join(''));
  if (!leaf || cas.length < pairs.length - 1 || !covers(leaf.names, HOST)) return [drawn];
  const cases = [drawn];
  const intermediates = bundlePem(cas.slice(0, -1));
  const written = { caBundle: pairs.at(-1)!.cert, isWritable: true };

  if (allowsServerAuth(leaf) && !whyNotWritable({ leaf, cas, isForServers: true })) {
    const cert = pairs[0]!.cert + intermediates;
    cases.push({ ...written, cert, key, story: `${story}; from an issuer` });
  }
  const template = {
    subject: leaf.subject,
    names: leaf.names,
    keyType: 'ecdsa-p256',
    keyEncoding: 'pkcs8',
    keyUsage: KEY_USAGE.digitalSignature,
    extendedKeyUsages: [SERVER_AUTH],
    notBefore: Date.now() - DAY,
    notAfter: Date.now() + DAY,
  } as const;
  if (cas[0] && !whyNotWritable({ leaf: template, cas, isForServers: true })) {
    const ca = { certificate: cas[0], key: new PrivateKey(pairs[1]!.key) };
    const made = await issueLeaf(template, ca).catch((error: Error) => {
      throw new Error(`${story}: ${error.message}`);
    });
    const cert = bundlePem([made.certificate]) + intermediates;
    cases.push({ ...written, cert, key: made.key.reveal(), story: `${story}; signed here` });
  }
  // Dates are judged elsewhere.
  return [leaf, ...cas].every(({ notAfter }) => notAfter > Date.now()) ? cases : [drawn];
}

test('certrotor writes no chain that the API server refuses, and gives none the wrong verdict', async () => {
  const cases: Case[] = [];
  for (const seed of seeds(400, 400)) cases.push(...(await casesOf(drawChain(seed, HOST))));
  const answers = await judge.ask(cases);

  const tally: Record<string, number> = {};
  const disagreements = cases.flatMap(({ cert, caBundle, story, isWritable }, index) => {
    const check = checkTls(
      readChain(cert),
      { host: HOST, bundle: readBundle(caBundle) },
      Date.now(),
    );
    const { outcome, cause = '' } = answers[index]!;
    const found = `${isWritable ? 'writable' : 'drawn'} ${outcome} ${check.outcome}`;
    tally[found] = (tally[found] ?? 0) + 1;
    const isRight = isWritable
      ? found === 'writable admitted works'
      : !/admitted fails|refused works/.test(found);
    return isRight ? [] : `${story}: ${found}: ${'cause' in check ? check.cause : cause}`;
  });
  if (process.env.MODEL_SEEDS) console.info(tally);
  expect(disagreements).toEqual([]);

  // Neither doubt nor refusal may be a way to pass. A replay of a few seeds need not reach all.
  if (cases.length < 200) return;
  const share = (pattern: RegExp): number =>
    Object.entries(tally).reduce(
      (sum, [found, count]) => sum + (pattern.test(found) ? count : 0),
      0,
    ) / cases.length;
  for (const usual of [/drawn admitted works/, /drawn refused fails/, /writable/])
    expect(share(usual), String(usual)).toBeGreaterThan(0.15);
  expect(share(/unknown|unservable/)).toBeLessThan(0.08);
});
