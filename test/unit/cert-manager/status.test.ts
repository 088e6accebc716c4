import { expect, test } from 'vitest';
import type {
  ApiObject,
  ApiStatus,
} from '../../../lib/certificates/sources/cert-manager/objects.js';
import { type Standing, statusFor } from '../../../lib/certificates/sources/cert-manager/status.js';
import type { Certificate } from '../../../lib/pki/certificate.js';
import { DAY } from '../../../lib/util/time.js';

const object = (status: ApiStatus, generation = 1) =>
  ({ metadata: { generation }, spec: {}, status }) as ApiObject;
const said = { reason: 'Ready', message: 'Fine.' };
const issuedOn = (day: number, fingerprint = 'aa'): Standing => ({
  ready: { is: true, ...said },
  issued: {
    leaf: { notBefore: day * DAY, notAfter: (day + 90) * DAY, fingerprint } as Certificate,
    renewAt: (day + 60) * DAY,
  },
});
const first = statusFor(object({ observedGeneration: -1 }), issuedOn(0), 0);

test('the same standing gives the same status, at any later time', () => {
  expect(first).toMatchObject({ observedGeneration: 1, revision: 1 });
  expect(statusFor(object(first), issuedOn(0), 9 * DAY)).toEqual(first);
});

test('a renewal counts a revision, and is no transition', () => {
  expect(statusFor(object(first), issuedOn(60), 60 * DAY)).toMatchObject({
    revision: 2,
    renewalTime: '1970-05-01T00:00:00Z',
    conditions: first.conditions,
  });
});

test('so does another leaf with the same dates', () => {
  expect(statusFor(object(first), issuedOn(0, 'bb'), 0)).toMatchObject({ revision: 2 });
});

test('a refusal keeps the dates of the certificate that is still there', () => {
  expect(statusFor(object(first, 2), { ready: { is: false, ...said } }, DAY)).toMatchObject({
    notAfter: first.notAfter,
    observedGeneration: 2,
    conditions: [
      { status: 'False', observedGeneration: 2, lastTransitionTime: '1970-01-02T00:00:00Z' },
    ],
  });
});

test("a field that cert-manager's own CRDs would drop is not written to them", () => {
  const status = statusFor(object({}), issuedOn(0), 0);
  expect(status).not.toHaveProperty('observedGeneration');
  expect(status).not.toHaveProperty('fingerprint');
});
