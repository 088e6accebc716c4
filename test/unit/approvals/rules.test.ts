import { expect, test } from 'vitest';
import { rulesOf, TEAM_RULE } from './requests.js';

test.each([
  [{ requester: undefined }, 'requester: would let anyone ask'],
  [{ requester: {} }, 'requester: names nobody'],
  [{ requester: { users: ['dev', '*'] } }, 'requester: would let anyone ask'],
  [{ requester: { groups: ['system:authenticated'] } }, 'requester: would let anyone ask'],
  [{ requester: { groups: ['system:*'] } }, 'requester: would let anyone ask'],
  [{ subject: { commonName: '*' } }, "commonName: would allow anyone's name"],
  [{ subject: { commonName: 'system:*' } }, "commonName: would allow anyone's name"],
  [{ subject: { commonName: 'a', organizations: ['system:masters'] } }, 'is never approved'],
  [{ sans: { dns: ['*.*'] } }, 'would allow any name'],
  [{ sans: { uri: ['spiffe://*/*'] } }, 'would allow any name'],
  [{ sans: { ip: ['::/0'] } }, 'would allow any address'],
  [{ sans: { ip: ['10.0.0.0/33'] } }, 'must be an address or a range'],
  [{ usages: ['client auth', 'cert sign'] }, '"cert sign" is not allowed'],
  [{ usages: ['client auth', 'any'] }, '"any" is not allowed'],
  [{ usages: ['digital signature'] }, 'would allow any purpose'],
  [{ maxDuration: undefined }, 'maxDuration: is required'],
  [{ preset: 'gardener-seed' }, 'signerName: is set by the preset'],
  [{ sans: { dnss: [] } }, 'unknown key'],
])('a rule with %j is refused', (change, complaint) => {
  expect(() => rulesOf({ ...TEAM_RULE, ...change })).toThrow(complaint);
});

test('two rules cannot share a name', () => {
  expect(() => rulesOf(TEAM_RULE, TEAM_RULE)).toThrow('csrApprovals[1].name');
});

test('anyone may ask for their own name where an access review decides', () => {
  const [rule] = rulesOf({
    ...TEAM_RULE,
    requester: undefined,
    subject: { commonName: '*', isRequester: true },
    accessReview: { verb: 'get', resource: 'pods' },
  });
  expect(rule).toMatchObject({ deny: false, accessReview: { group: '' } });
});

test("a limit of one's own on a preset is not escaped by stating no duration", () => {
  const preset = 'gardener-seed';
  const rules = rulesOf({ name: 'a', preset }, { name: 'b', preset, maxDuration: '1d' });
  expect(rules.map((rule) => rule.allowUnstatedDuration)).toEqual([true, false]);
});
