import { expect, it } from 'vitest';
import { readChain } from '../../../../lib/pki/certificate.js';
import { DELAY, HOST, Shop } from '../../../support/certificates.js';
import {
  type Blueprint,
  caBlueprint,
  der,
  extension,
  forge,
  forgeChain,
  keyOf,
  leafBlueprint,
  NAME,
  subject,
} from '../../../support/chains/forge.js';
import { trusts } from '../../../support/pki.js';

function pair(leafChanges: Partial<Blueprint>, caChanges: Partial<Blueprint> = {}) {
  const [leaf, ca] = forgeChain([leafBlueprint(HOST, leafChanges), caBlueprint('ca', caChanges)]);
  return { leaf: leaf!, ca: ca! };
}

it('a leaf that Go cannot parse is replaced at once, with those of its names that Go can', async () => {
  const uris = ['spiffe://a./x', 'spiffe://a/x'];
  const found = pair({
    names: [NAME.dns(HOST), ...uris.map(NAME.uri)],
    subject: subject('a_b', 0x13),
  });
  const shop = new Shop().install(found);
  expect((await shop.run({ mode: 'status' })).reason).toBe('CertificateUnreadable');
  expect((await shop.run()).state).toBe('Healthy');
  expect(readChain(shop.leaf)).toMatchObject([{ flaws: [], names: { uri: uris.slice(1) } }]);
});

it('a chain that is followed by a certificate that Go cannot parse is written again without it', async () => {
  const found = pair({});
  const shop = new Shop().install(found, { 'ca.key': found.ca.key });
  await shop.run();
  const odd = forge(caBlueprint('odd', { key: keyOf('explicit') }));
  shop.setSecret({ ...shop.secret(), 'tls.crt': shop.leaf + odd.cert });
  expect((await shop.run()).state).toBe('Healthy');
  expect(readChain(shop.leaf)).toMatchObject([{ flaws: [] }]);
});

it('an adopted ca.key that is not on the list signs nothing', async () => {
  const found = pair({}, { key: keyOf('rsa1024') });
  const shop = new Shop().install(found, { 'ca.key': found.ca.key });
  expect((await shop.run()).state).toBe('Healthy');
  shop.set({ dnsNames: ['more.example.com'] });
  expect([(await shop.run()).state, shop.leaf]).toEqual(['Rotating', found.leaf.cert]);
  shop.now += DELAY;
  expect((await shop.run()).state).toBe('Healthy');
  expect([trusts(found.ca.cert, shop.leaf), trusts(shop.bundle(), shop.leaf)]).toEqual([
    false,
    true,
  ]);
});

it('a chain on which versions of Go differ is replaced as carefully as one that works', async () => {
  const found = pair({}, { extensions: { id: extension('14', der(4, 'a'), true) } });
  const shop = new Shop().install(found, { 'ca.key': found.ca.key });
  expect(await shop.run({ mode: 'status' })).toMatchObject({
    state: 'Due',
    reason: 'ChainUncertain',
  });
  expect([(await shop.run()).state, shop.leaf]).toEqual(['Rotating', found.leaf.cert]);
  shop.now += DELAY;
  expect((await shop.run()).state).toBe('Healthy');
  expect([trusts(found.ca.cert, shop.leaf), shop.bundle().includes(found.ca.cert)]).toEqual([
    false,
    true,
  ]);
  expect((await shop.run()).actions).toEqual([]);
});

it('a name that Go cannot parse is refused before a CA is staged for it', async () => {
  const found = pair({});
  const shop = new Shop({ dnsNames: ['é.example.com'] }).install(found);
  expect(await shop.runAndWait()).toMatchObject({
    reason: 'CallerWouldFail',
    message: expect.stringContaining('é.example.com'),
  });
  expect([shop.leaf, shop.bundle()]).toEqual([found.leaf.cert, found.ca.cert]);
});
