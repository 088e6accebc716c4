import { globMatcher } from '../../../../util/glob.js';
import { type Demand, OWN_IDENTITY } from '../../demand.js';
import type { CredentialProvider } from '../../provider.js';
import { awsTokenDemand } from '../../server-glob.js';
import { type EksLogin, eksLoginOf, isUsualEntry } from './login.js';

export const eks: CredentialProvider<EksLogin> = {
  renewal: 'automatic',
  demands: ({ roleArn }, to) => [roleDemand(roleArn), awsTokenDemand(to)],
  // The AWS SDK is slow to load, so only a fleet with such a login pays for it.
  identity: async (login, request) => (await import('./token.js')).signIn(login, request),
  fromPlugin: eksLoginOf,
  supersedes: isUsualEntry,
};

function roleDemand(roleArn: string | undefined): Demand {
  const how = roleArn ? `to assume ${roleArn}` : 'with no role';
  return {
    what: `signs in to EKS using certrotor's own AWS identity ${how}`,
    key: 'eksRoles',
    item: roleArn || OWN_IDENTITY,
    isGranted: ({ eksRoles }) =>
      roleArn
        ? globMatcher(eksRoles.filter((glob) => glob !== OWN_IDENTITY))(roleArn)
        : eksRoles.includes(OWN_IDENTITY),
  };
}
