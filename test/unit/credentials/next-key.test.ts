import { expect, it } from 'vitest';
import { makeNextKey, nextKeyIn, withNextKey } from '../../../lib/credentials/pair.js';
import { readCertificates } from '../../../lib/pki/certificate.js';
import { makeCa, makeLeaf } from '../../support/pki.js';

it('a stored request is taken up only if it asks for the present identity', async () => {
  const ca = await makeCa();
  const as = async (subject: string) =>
    readCertificates((await makeLeaf(ca, { subject })).cert)[0]!;
  const present = await as('O=fleet, CN=certrotor');
  const isTakenUp = async (subject: string) => {
    const planted = { ...(await makeNextKey(await as(subject))), replaces: present.fingerprint };
    return nextKeyIn(withNextKey({}, planted), present) !== undefined;
  };
  const subjects = [
    'O=fleet, CN=certrotor',
    'O=fleet, CN=admin',
    'O=fleet, O=admins, CN=certrotor',
  ];
  expect(await Promise.all(subjects.map(isTakenUp))).toEqual([true, false, false]);
});
