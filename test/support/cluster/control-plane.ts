import { randomUUID } from 'node:crypto';
import { rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import {
  CoreV1Api,
  RbacAuthorizationV1Api,
  type RbacV1Subject,
  type V1PolicyRule,
} from '@kubernetes/client-node';
import { eventually } from '../eventually.js';
import { makeCa, makeLeaf, type Pair } from '../pki.js';
import { type Binaries, controlPlaneBinaries } from '../programs/binaries.js';
import {
  type Daemon,
  freePort,
  startDaemon,
  temporaryFolder,
  whileRunning,
} from '../programs/processes.js';
import { AUDIT_POLICY, type AuditedRequest, readAuditLog } from './audit.js';
import { type Access, type Client, createClient, kubeConfigOf } from './client.js';
import { type Network, startNetwork } from './network.js';
import { isAllowed, LASTING } from './rbac.js';

export interface ControlPlane {
  /** For a test's own files too. `stop` removes it. */
  readonly folder: string;
  /** The test's own client. Its requests stay out of the audit log. */
  readonly admin: Client;
  readonly adminAccess: Access;
  /** The user `certrotor`, with a token and every right. */
  readonly product: Access;
  /** The API server's pair, for a proxy that stands in front of it. */
  readonly serving: Pair;
  /** Issued `serving`, and is trusted for client certificates. */
  readonly ca: Pair;
  /** Plays pods behind Services. A real node makes no use of it. */
  readonly network: Network;
  /** A user with a client certificate. The default group has every right, and others have none. */
  certificateUser(name: string, group?: string): Promise<Access>;
  /** The service account `default/<name>`, with a token and only these rights. */
  limitedUser(name: string, rules: V1PolicyRule[], expirationSeconds?: number): Promise<Access>;
  /** Every request that this user has made so far. */
  requests(user?: string): Promise<AuditedRequest[]>;
  /** Kills the API server, and starts it again on the same port with the same data. */
  restart(whileDown?: () => Promise<void>): Promise<void>;
  stop(): Promise<void>;
}

/** Where a control plane runs. Wherever that is, tests reach it on 127.0.0.1. */
export interface Site {
  readonly folder: string;
  /** The API server's other addresses. */
  readonly addresses: readonly string[];
  readonly startDaemon: typeof startDaemon;
  /** Prepares for an API server on this port, and gives its flags for the network. */
  connect(port: number, ca: Pair): Promise<string[]>;
}

const PRODUCT = 'certrotor';

function rightIn({ apiGroups = [], resources = [], verbs, resourceNames = [] }: V1PolicyRule) {
  return { group: apiGroups[0], resource: resources[0], verb: verbs[0], name: resourceNames[0] };
}

function loopback(): Site {
  return {
    folder: temporaryFolder(),
    addresses: [],
    startDaemon,
    connect: async () => [
      '--bind-address=127.0.0.1',
      '--advertise-address=127.0.0.1',
      '--endpoint-reconciler-type=none',
      // No ClusterIP is dialled, and none could lead off this machine if it were.
      '--service-cluster-ip-range=127.64.0.0/16',
    ],
  };
}

/** A real etcd and kube-apiserver, by default on loopback. No controllers and no nodes. */
export async function startControlPlane(given?: Binaries, at?: Site): Promise<ControlPlane> {
  const binaries = given ?? (await controlPlaneBinaries());
  const site = at ?? loopback();
  const { folder } = site;
  const [port, etcdPort, peerPort] = await Promise.all([freePort(), freePort(), freePort()]);
  const ca = await makeCa({ subject: 'CN=kubernetes' });
  const serving = await makeLeaf(ca, { names: ['127.0.0.1', 'localhost', ...site.addresses] });
  const [adminToken, productToken] = [randomUUID(), randomUUID()];
  const access = { server: `https://127.0.0.1:${port}`, ca: ca.cert };
  const adminAccess = { ...access, credentials: { token: adminToken } };
  const admin = createClient(adminAccess);
  const core = kubeConfigOf(adminAccess).makeApiClient(CoreV1Api);
  const rbac = kubeConfigOf(adminAccess).makeApiClient(RbacAuthorizationV1Api);
  const auditLog = join(folder, 'audit.log');

  async function file(name: string, content: string): Promise<string> {
    await writeFile(join(folder, name), content, { mode: 0o600 });
    return join(folder, name);
  }
  const tokens = `${adminToken},admin,1,system:masters\n${productToken},${PRODUCT},2,${PRODUCT}\n`;
  const accountKey = await file('accounts.key', (await makeCa({ encoding: 'sec1' })).key);
  const network = await startNetwork(folder, admin, serving);
  const etcdArgs = [
    `--data-dir=${join(folder, 'etcd')}`,
    `--listen-client-urls=http://127.0.0.1:${etcdPort}`,
    `--advertise-client-urls=http://127.0.0.1:${etcdPort}`,
    `--listen-peer-urls=http://127.0.0.1:${peerPort}`,
    '--unsafe-no-fsync',
  ];
  const apiServerArgs = [
    `--etcd-servers=http://127.0.0.1:${etcdPort}`,
    `--secure-port=${port}`,
    ...(await site.connect(port, ca)),
    ...(at ? [] : network.flags),
    `--cert-dir=${folder}`,
    `--tls-cert-file=${await file('serving.crt', serving.cert)}`,
    `--tls-private-key-file=${await file('serving.key', serving.key)}`,
    `--client-ca-file=${await file('ca.crt', ca.cert)}`,
    `--token-auth-file=${await file('tokens.csv', tokens)}`,
    '--service-account-issuer=https://127.0.0.1',
    `--service-account-key-file=${accountKey}`,
    `--service-account-signing-key-file=${accountKey}`,
    `--audit-policy-file=${await file('audit-policy.json', JSON.stringify(AUDIT_POLICY))}`,
    `--audit-log-path=${auditLog}`,
    ...(binaries.apiServerFlags ?? []),
    // Last, so that an authorizer in those flags is asked first.
    '--authorization-mode=RBAC',
  ];

  const etcd = site.startDaemon(binaries.etcd, etcdArgs, join(folder, 'etcd.log'));
  let apiServer: Daemon | undefined;

  async function startApiServer(): Promise<void> {
    apiServer = site.startDaemon(binaries.apiServer, apiServerArgs, join(folder, 'apiserver.log'));
    await whileRunning([etcd, apiServer], 'the API server is ready', () => admin.get('/readyz'));
  }

  async function stop(): Promise<void> {
    await Promise.all([apiServer?.stop(), etcd.stop()]);
    network.stop();
    await rm(folder, { recursive: true, force: true });
  }

  async function bind(role: string, subject: RbacV1Subject): Promise<void> {
    await rbac.createClusterRoleBinding({
      body: {
        metadata: { name: subject.name },
        roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: role },
        subjects: [subject],
      },
    });
  }

  try {
    await startApiServer();
    await bind('cluster-admin', { kind: 'Group', name: PRODUCT });
    await eventually('there is a default namespace', () => core.readNamespace({ name: 'default' }));
  } catch (error) {
    await stop();
    throw error;
  }

  return {
    folder,
    admin,
    adminAccess,
    product: { ...access, credentials: { token: productToken } },
    serving,
    ca,
    network,
    stop,
    async certificateUser(name, group = PRODUCT) {
      const subject = `O=${group}, CN=${name}`;
      const days = [-1, LASTING / 86_400] as const;
      return { ...access, credentials: await makeLeaf(ca, { subject, usage: 'clientAuth', days }) };
    },
    async limitedUser(name, rules, expirationSeconds = LASTING) {
      const account = { namespace: 'default', name };
      await core.createNamespacedServiceAccount({ ...account, body: { metadata: { name } } });
      await rbac.createClusterRole({ body: { metadata: { name }, rules } });
      await bind(name, { kind: 'ServiceAccount', ...account });
      const { status } = await core.createNamespacedServiceAccountToken({
        ...account,
        body: { spec: { audiences: [], expirationSeconds } },
      });
      if (!status) throw new Error(`${name} was given no token`);
      // The authorizer learns of roles through a watch.
      const user = `system:serviceaccount:default:${name}`;
      const [rule] = rules;
      if (rule)
        await eventually('the role is in force', () => isAllowed(admin, user, rightIn(rule)));
      return { ...access, credentials: { token: status.token } };
    },
    async requests(user = PRODUCT) {
      return (await readAuditLog(auditLog)).filter((request) => request.user === user);
    },
    async restart(whileDown) {
      await apiServer?.stop();
      await whileDown?.();
      await startApiServer();
    },
  };
}
