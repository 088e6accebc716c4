import { expect, test } from 'vitest';
import { parseConfig } from '../../../lib/config/load.js';

const load = (issuer: string) =>
  parseConfig(
    `certificates:\n  - {name: a, secret: a/b, service: a/c}\ndefaults:\n  issuer: ${issuer}`,
    '/etc/f',
  ).certificates[0]?.issuer;
const vault = (fields: object) =>
  JSON.stringify({
    vault: {
      address: 'https://vault.test',
      mount: 'pki',
      role: 'r',
      auth: { tokenFile: 't' },
      ...fields,
    },
  });
const ARN = 'arn:aws:kms:eu-west-1:111122223333:key/abc';
const TOKEN = 'hvs.CAESIabcdefghijklmnopqrstuvwxyz';

test.for([
  [{ tokenFile: './t' }, { file: '/etc/t' }],
  [{ kubernetes: { role: 'r' } }, { file: '/var/run/secrets/kubernetes.io/serviceaccount/token' }],
  [{ appRole: { roleId: 'r', secretId: { env: 'ID' } } }, { env: 'ID' }],
])('the login %j reads %j', ([auth, secret]) => {
  expect(load(vault({ auth, caFile: 'ca.pem' }))).toMatchObject({
    secrets: [secret],
    files: ['/etc/ca.pem'],
  });
});

test.for(['http://127.0.0.1:8200', 'http://localhost:8100/', 'https://gateway.test/vault/'])(
  'Vault may be at %s',
  (address) => expect(load(vault({ address, mount: '/team/pki/' }))?.name).toBe('issuer.vault'),
);

test("a key's certificate in the hub needs a right there", () => {
  const issuer = load(
    `{awsKms: {keyId: "${ARN}", certificate: {configMap: pki/ca, key: k, from: hub}}}`,
  );
  expect(issuer?.kmsKeyId).toBe(ARN);
  expect(issuer?.hubPermissions()).toMatchObject([{ namespace: 'pki' }]);
});

test.for([
  [vault({ address: 'http://vault.test' }), /address: must be an https/],
  [vault({ address: 'http://127.0.0.1.example.test' }), /address: must be an https/],
  [vault({ address: `https://me:${TOKEN}@vault.test` }), /address: must have no user/],
  [vault({ address: 'https://vault.test/v1/pki' }), /without \/v1/],
  [vault({ mount: 'pki/../sys' }), /mount: must be a path/],
  [vault({ role: 'r?x=1' }), /role: must be a name/],
  [vault({ namespace: 'a\r\nx-vault-token: b' }), /namespace: must be a path/],
  [vault({ adress: 'x' }), /did you mean "address"/],
  [vault({ auth: {} }), /auth: give one of/],
  [vault({ auth: { tokenFile: 't', kubernetes: { role: 'r' } } }), /auth: give one of/],
  [vault({ auth: { tokenFile: TOKEN } }), /its content does not belong here/],
  [
    vault({
      auth: {
        appRole: { roleId: 'r', secretId: { file: '1234abcd-12ab-34cd-56ef-1234567890ab' } },
      },
    }),
    /its content does not belong here/,
  ],
  [vault({ auth: { token: TOKEN } }), /auth.token: unknown key/],
  [vault({ auth: TOKEN }), /auth: /],
  [vault({ auth: { appRole: { roleId: 'r', secretId: TOKEN } } }), /does not belong here/],
  [vault({}).replace(/}$/, ', "caSecret": "a/b"}'), /give either/],
  [vault({}).replace(/}$/, ', "subject": {"commonName": "a"}}'), /not vault; remove it/],
  ['{awsKms: {keyId: webhooks, certificate: {file: a}}}', /keyId: must be a key's ARN/],
  [`{awsKms: {keyId: "${ARN}"}}`, /certificate: is required/],
  [`{awsKms: {keyId: "${ARN}", certificate: {secret: a/b, key: k}}}`, /from: hub/],
  [`{awsKms: {keyId: "${ARN}", certificate: {publicRoots: true}}}`, /from: hub/],
] as const)('%s is refused at its line, and no token is quoted', ([issuer, words]) => {
  expect(() => load(issuer)).toThrow(words);
  expect(() => load(issuer)).toThrow(/^(?!.*CAESI).*f:4:/s);
});
