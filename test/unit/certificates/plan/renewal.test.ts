import { expect, test } from 'vitest';
import { dueAt } from '../../../../lib/certificates/plan/facts/renewal.js';
import { readCertificates } from '../../../../lib/pki/certificate.js';
import { issuedAt, newSerial } from '../../../../lib/pki/spec.js';
import { DAY } from '../../../../lib/util/time.js';
import { digest } from '../../../../lib/util/values.js';
import { makeCa } from '../../../support/pki.js';

const SETTINGS = { duration: 365 * DAY, renewBefore: { milliseconds: 100 * DAY } };

/** For 500 certificates with the same dates, how many days before expiry each comes due. */
async function daysLeftWhenDue(serial: string, lifetime = SETTINGS.duration): Promise<number[]> {
  const model = readCertificates((await makeCa({ serial })).cert)[0]!;
  const notAfter = issuedAt(model) + lifetime;
  return Array.from({ length: 500 }, (_, index) => {
    const certificate = { ...model, notAfter, fingerprint: digest(String(index)) };
    return (notAfter - dueAt(certificate, SETTINGS, false)) / DAY;
  });
}

test('certificates made together come due evenly, up to a tenth early and never late', async () => {
  const left = await daysLeftWhenDue(newSerial().toString('hex'));
  expect(Math.min(...left)).toBeGreaterThanOrEqual(100);
  expect(Math.max(...left)).toBeLessThan(110);
  for (let day = 100; day < 110; day++) {
    const due = left.filter((days) => Math.floor(days) === day).length;
    expect(due).toBeGreaterThan(25);
    expect(due).toBeLessThan(75);
  }
});

test('the spread never makes a new certificate due at once', async () => {
  const left = await daysLeftWhenDue(newSerial().toString('hex'), 101 * DAY);
  expect(Math.max(...left)).toBeLessThan(100.1);
});

test("another tool's certificates come due exactly at renewBefore", async () => {
  expect(new Set(await daysLeftWhenDue('01'))).toEqual(new Set([100]));
});
