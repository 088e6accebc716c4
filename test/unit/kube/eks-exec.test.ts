import { expect, test } from 'vitest';
import { eksLoginOf, eksRegionOf } from '../../../lib/kube/auth/providers/eks/login.js';

// Only ever parsed.
const SERVER = 'https://0A1B.gr7.eu-north-1.eks.amazonaws.com';
const ROLE = 'arn:aws:iam::111122223333:role/certrotor';

function loginOf(line: string, env = {}) {
  const [command = '', ...args] = line.split(' ');
  return eksLoginOf({ command, args, env }, SERVER);
}

test.each([
  ['aws --region us-east-2 eks get-token --cluster-name a --output json', {}, 'us-east-2'],
  ['aws eks get-token --cluster-name=a', { AWS_STS_REGIONAL_ENDPOINTS: 'regional' }, 'eu-north-1'],
  ['aws-iam-authenticator token -i a', { AWS_DEFAULT_REGION: 'us-west-1' }, 'us-west-1'],
  [`aws eks get-token --cluster-name a --role-arn ${ROLE}`, {}, 'eu-north-1', ROLE],
  [`aws-iam-authenticator token --cluster-id a -r ${ROLE}`, {}, 'eu-north-1', ROLE],
  [
    `aws --region us-east-2 eks get-token --cluster-name a --output json --role ${ROLE}`,
    {},
    'us-east-2',
    ROLE,
  ],
  ['aws --region us-east-2 eks get-token --cluster-id a', {}, 'us-east-2'],
  [`argocd-k8s-auth aws --cluster-name a --role-arn ${ROLE}`, {}, 'eu-north-1', ROLE],
])('%s is done in-process', (line, env, region, roleArn = undefined) => {
  expect(loginOf(line, env)).toEqual({ kind: 'eks', cluster: 'a', region, roleArn });
});

test.each([
  ['aws eks get-token --cluster-name a --profile prod', {}],
  ['aws eks get-token --cluster-name a', { AWS_PROFILE: 'prod' }],
  ['aws eks get-token --cluster-name a', { AWS_ACCESS_KEY_ID: 'other' }],
  ['aws eks get-token --cluster-name a --role-arn=', {}],
  ['aws eks get-token --cluster-name a --output text', {}],
  ['aws eks get-token --cluster-name', {}],
  ['aws eks get-token', {}],
  ['aws eks get-token --cluster-name a --cluster-id b', {}],
  ['argocd-k8s-auth aws --cluster-name a --profile prod', {}],
  ['aws eks describe-cluster --cluster-name a', {}],
  ['/opt/wrapper/aws eks get-token --cluster-name a', {}],
  ['aws-iam-authenticator token -i a --external-id b', {}],
  ['aws-iam-authenticator token -i=a', {}],
])('%s with %o stays a plugin', (line, env) => {
  expect(loginOf(line, env)).toBeUndefined();
});

test.each([
  [SERVER, 'eu-north-1'],
  ['https://a.yl4.cn-north-1.eks.amazonaws.com.cn:443', 'cn-north-1'],
  ['https://a.gr7.us-gov-west-1.api.aws', 'us-gov-west-1'],
  ['https://a.eu-north-1.eks.amazonaws.com.example.com', undefined],
  ['https://example.com/a.eu-north-1.eks.amazonaws.com', undefined],
  ['no address', undefined],
])('the region of %s is %s', (server, region) => {
  expect(eksRegionOf(server)).toBe(region);
});
