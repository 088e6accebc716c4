import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { additionsFor } from '../../../functions/lambda/osls-plugin.js';
import { temporaryFolder } from '../../support/programs/processes.js';

const folder = temporaryFolder();
afterAll(() => rmSync(folder, { recursive: true }));
const head =
  'apiVersion: certrotor/v1\nkind: Fleet\ncertificates: [{name: a, secret: a/b, service: a/c}]\n';
writeFileSync(join(folder, 'certrotor.yaml'), `${head}clusters: [{kubeconfig: ./clusters}]`);
writeFileSync(join(folder, 'local.yaml'), head);
for (const name of ['clusters', 'cluster']) mkdirSync(join(folder, name));

const ROLE = 'arn:aws:iam::111122223333:role/';
const withRole = (role: string) =>
  JSON.stringify({
    contexts: [{ name: role, context: { cluster: 'a', user: 'a' } }],
    clusters: [{ name: 'a', cluster: { server: 'https://127.0.0.1:1' } }],
    users: [
      {
        name: 'a',
        user: {
          exec: {
            apiVersion: 'client.authentication.k8s.io/v1',
            command: 'aws',
            args: `eks get-token --cluster-name a --role-arn ${ROLE}${role}`.split(' '),
          },
        },
      },
    ],
  });
writeFileSync(join(folder, 'clusters/a.yaml'), withRole('member'));
writeFileSync(join(folder, 'hub.yaml'), withRole('hub'));

const parameters = {
  config: 'certrotor.yaml',
  files: './clusters/',
  secretsPrefix: 'a/',
  tokensPrefix: 'b/',
  fanOut: 'false',
  subnets: '',
  securityGroups: '',
  schedule: 'rate(5 minutes)',
  expirySeconds: '',
  silenceSeconds: '',
  eventsPerSecond: '20',
  eventConcurrency: '',
};

test('a named folder is packaged with the configuration', async () => {
  const { patterns } = await additionsFor(folder, parameters);
  expect(patterns).toEqual(['certrotor.yaml', 'clusters', 'clusters/**']);
});

test.each([
  [{ files: '' }, 'add --param files=clusters'],
  [{ files: 'cluster' }, 'add --param files=clusters'],
  [{ files: '.' }, 'below the folder'],
  [{ config: '../certrotor.yaml' }, 'below the folder'],
  [{ config: 'other.yaml' }, 'there is no other.yaml'],
  [{ config: 'local.yaml' }, 'must list "clusters"'],
  [{ fanOut: 'yes' }, 'true or false'],
  [{ subnets: 'subnet-a' }, 'give both'],
  [{ eventConcurrency: '0' }, 'eventConcurrency must be a whole number'],
  [{ eventsPerSecond: '' }, 'eventsPerSecond must be a whole number'],
  [{ secretsPrefix: '' }, 'secretsPrefix must be'],
])('%o stops the deployment', async (changed, cause) => {
  await expect(additionsFor(folder, { ...parameters, ...changed })).rejects.toThrow(cause);
});

test('the expiry alarm stays below the time at which the shortest leaf is due', async () => {
  const daily = `${head}clusters: [{kubeconfig: clusters}]\ndefaults: {duration: 24h, renewBefore: 8h}`;
  writeFileSync(join(folder, 'daily.yaml'), daily);
  const threshold = async (changed: object) =>
    (await additionsFor(folder, { ...parameters, ...changed })).expirySeconds;
  expect(await threshold({})).toBe(7 * 86_400);
  expect(await threshold({ config: 'daily.yaml' })).toBe(4 * 3600);
  expect(await threshold({ config: 'daily.yaml', expirySeconds: '60' })).toBe(60);
});

test('a schedule must run three times between a leaf being due and its end', async () => {
  writeFileSync(
    join(folder, 'short.yaml'),
    `${head}clusters: [{kubeconfig: clusters}]\ndefaults: {duration: 1h, renewBefore: 15m}`,
  );
  const deploy = (schedule: string) =>
    additionsFor(folder, { ...parameters, config: 'short.yaml', schedule });

  expect((await deploy('rate(5 minutes)')).patterns).toContain('short.yaml');
  for (const schedule of ['rate(6 minutes)', 'cron(0/5 8-17 * * ? *)'])
    await expect(deploy(schedule)).rejects.toThrow(
      /the parameter schedule cannot keep up: .* "a" is due only 15m .* at least every 5m/,
    );
});

test("the event function gets every token that it reads at its start, and all get the sink's", async () => {
  const events = 'events: {sinkToken: {env: SINK}, auth: {readToken: {env: READ}}}';
  writeFileSync(
    join(folder, 'tokens.yaml'),
    `${head}clusters: [{kubeconfig: clusters}]\n${events}`,
  );
  const additions = await additionsFor(folder, { ...parameters, config: 'tokens.yaml' });
  expect(additions.tokens).toEqual({ event: ['READ', 'SINK'], others: ['SINK'] });
});

async function rights(config: string, files = '') {
  writeFileSync(join(folder, 'own.yaml'), head + config);
  const { statements } = await additionsFor(folder, { ...parameters, config: 'own.yaml', files });
  return Object.fromEntries(statements.map(({ Action, Resource }) => [Action.join(), Resource]));
}
const argo = (roles: string) => `clusters: [{argocd: {}, allow: {eksRoles: [${roles}]}}]\n`;

test('the functions may assume the roles that the configuration names, and do no more', async () => {
  expect(await rights('clusters: [{kubeconfig: clusters}]', 'clusters')).toEqual({
    'sts:AssumeRole': [`${ROLE}member`],
  });
  expect(await rights(`${argo('')}hub: {kubeconfig: hub.yaml}`, 'hub.yaml')).toEqual({
    'sts:AssumeRole': [`${ROLE}hub`],
  });
  expect(await rights(`${argo(`"${ROLE}a*"`)}hub: {eks: {name: h, roleArn: "${ROLE}b"}}`)).toEqual({
    'sts:AssumeRole': [`${ROLE}a*`, `${ROLE}b`],
  });
});

test("the functions may assume a provider's role in any account", async () => {
  const args =
    'eks, get-token, --cluster-name, $(name), --role-arn, "arn:aws:iam::$(awsAccount):role/c"';
  const provider = `{servers: [a], execConfig: {command: aws, args: [${args}]}}`;
  const config = `clusters: [{argocd: {providers: [${provider}, {kubeconfig: clusters}]}}]`;
  expect(await rights(`${config}\nhub: {kubeconfig: hub.yaml}`, 'hub.yaml,clusters')).toEqual({
    'sts:AssumeRole': ['arn:aws:iam::*:role/c', `${ROLE}hub`, `${ROLE}member`],
  });
  await expect(rights(`${config}\nhub: {kubeconfig: hub.yaml}`, 'hub.yaml')).rejects.toThrow(
    'files=',
  );
});

test('an EKS hub without a role may be described', async () => {
  expect(await rights(`${argo('own-identity')}hub: {eks: {name: h, region: eu-west-1}}`)).toEqual({
    'eks:DescribeCluster': [
      { 'Fn::Sub': 'arn:${AWS::Partition}:eks:eu-west-1:${AWS::AccountId}:cluster/h' },
    ],
  });
});

test('a Secrets Manager source may be listed, and read in its own region', async () => {
  expect(
    await rights('clusters: [{awsSecretsManager: {prefix: a/b/, region: eu-west-1}}]'),
  ).toEqual({
    'secretsmanager:ListSecrets': ['*'],
    'secretsmanager:GetSecretValue': [
      {
        'Fn::Sub': 'arn:${AWS::Partition}:secretsmanager:eu-west-1:${AWS::AccountId}:secret:a/b/*',
      },
    ],
  });
});

test.each([
  [argo(''), 'must name its "hub"'],
  ['clusters: [{exec: {command: ./list}}]', 'add --param files=list'],
  [`${argo('')}hub: {kubeconfig: hub.yaml}`, 'add --param files=hub.yaml'],
  [`${argo('"*/certrotor"')}hub: {eks: {name: h}}`, 'IAM cannot name'],
  ['clusters: [{awsSecretsManager: {prefix: c/}}]', 'add --param secretsPrefix=c/'],
])('%j stops the deployment', async (config, cause) => {
  await expect(rights(config)).rejects.toThrow(cause);
});

test("a trust bundle's file must be packaged, and its hub named", async () => {
  const withSource = (source: string, files: string) => {
    const bundle = `{name: a, sources: [${source}], target: {configMap: a, key: b}}`;
    const config = `clusters: [{kubeconfig: clusters}]\ntrustBundles: [${bundle}]`;
    writeFileSync(join(folder, 'bundle.yaml'), config);
    return additionsFor(folder, { ...parameters, config: 'bundle.yaml', files });
  };
  writeFileSync(join(folder, 'root.pem'), '');
  await expect(withSource('{file: root.pem}', 'clusters')).rejects.toThrow('files=root.pem');
  expect((await withSource('{file: root.pem}', 'clusters,root.pem')).patterns).toContain(
    'root.pem',
  );
  await expect(withSource('{secret: b/c, key: d, from: hub}', 'clusters')).rejects.toThrow('"hub"');
});

test("an issuer's file must be packaged, and its hub named", async () => {
  const issuer = (fields: string) =>
    `clusters: [{kubeconfig: clusters}]\ndefaults: {issuer: {${fields}}}`;
  const signer = issuer('signerName: example.com/a, caBundle: {file: signer.pem}');
  await expect(rights(signer, 'clusters')).rejects.toThrow('files=signer.pem');
  await expect(rights(issuer('caSecret: pki/ca'), 'clusters')).rejects.toThrow('"hub"');
});

test('only the secrets of a source that is renewed may be written, and no packaged file', async () => {
  const stores =
    '[{awsSecretsManager: {prefix: a/b/}, renew: {}}, {awsSecretsManager: {prefix: a/c/}}]';
  expect(await rights(`clusters: ${stores}`)).toEqual({
    'secretsmanager:ListSecrets': ['*'],
    'secretsmanager:PutSecretValue,secretsmanager:UpdateSecretVersionStage': [
      {
        'Fn::Sub':
          'arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:a/b/*',
      },
    ],
  });
  await expect(rights('clusters: [{kubeconfig: clusters, renew: {}}]', 'clusters')).rejects.toThrow(
    'Lambda cannot write',
  );
});

test('the functions may sign with the configured KMS keys, and with no other', async () => {
  const kms = (keyId: string) => `{awsKms: {keyId: "${keyId}", certificate: {file: hub.yaml}}}`;
  const using = (listed: string, found: string) =>
    rights(
      `clusters: [{awsSecretsManager: {prefix: a/}}]\ndefaults: {issuer: ${kms(listed)}}\ndiscovery: {mode: manage, issuer: ${kms(found)}}`,
      'hub.yaml',
    );
  const id = '1234abcd-12ab-34cd-56ef-1234567890ab';
  const arn = 'arn:aws:kms:eu-west-1:444455556666:key/other';

  expect((await using(arn, id))['kms:GetPublicKey,kms:Sign']).toEqual([
    { 'Fn::Sub': `arn:\${AWS::Partition}:kms:\${AWS::Region}:\${AWS::AccountId}:key/${id}` },
    arn,
  ]);
  await expect(using(arn, 'alias/webhooks')).rejects.toThrow("give issuer.awsKms the key's ARN");
});

test("Vault's login comes from Secrets Manager, or from a file that must be packaged", async () => {
  const using = (auth: string) => {
    const vault = `{address: "https://vault.test", mount: pki, role: r, auth: ${auth}}`;
    writeFileSync(
      join(folder, 'vault.yaml'),
      `${head}clusters: [{kubeconfig: clusters}]\ndefaults: {issuer: {vault: ${vault}}}`,
    );
    return additionsFor(folder, { ...parameters, config: 'vault.yaml' });
  };
  expect((await using('{appRole: {roleId: r, secretId: {env: ID}}}')).tokens.others).toEqual([
    'ID',
  ]);
  await expect(using('{tokenFile: token}')).rejects.toThrow('--param files=token');
});
