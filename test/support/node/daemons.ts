// The programs of a node, and their settings. Whatever is not set here is Kubernetes' default, the
// kubelet's time for updating a volume among them.
import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { ControlPlane } from '../cluster/control-plane.js';
import { kubeconfig } from '../cluster/kubeconfig.js';
import { makeLeaf } from '../pki.js';
import { IMAGES } from './images.js';
import { NODE_IP, PODS } from './network.js';

export const NODE_NAME = 'node';

/** The command line of each, once its files are written. */
export async function configureDaemons(
  plane: ControlPlane,
  cniPlugins: string,
): Promise<Record<string, string[]>> {
  const { folder, ca } = plane;
  async function file(name: string, content: string | object): Promise<string> {
    const text = typeof content === 'string' ? content : JSON.stringify(content);
    await writeFile(join(folder, name), text, { mode: 0o600 });
    return join(folder, name);
  }
  const admin = await file('admin.kubeconfig', kubeconfig({ main: plane.adminAccess }));
  const identity = await plane.certificateUser(`system:node:${NODE_NAME}`, 'system:nodes');
  const serving = await makeLeaf(ca, { names: [NODE_IP] });

  await mkdir(join(folder, 'cni'));
  const ipam = { type: 'host-local', subnet: PODS, routes: [{ dst: '0.0.0.0/0' }] };
  await file('cni/pods.conflist', {
    cniVersion: '1.0.0',
    name: 'pods',
    plugins: [{ type: 'ptp', ipam }],
  });

  // Root may lack CAP_SYS_RESOURCE, so nothing asks for a lower OOM score or more open files.
  const containerd = `
    version = 2
    disabled_plugins = ["io.containerd.internal.v1.opt"]
    [plugins."io.containerd.grpc.v1.cri"]
    sandbox_image = "${IMAGES.pause}"
    restrict_oom_score_adj = true
    disable_apparmor = true
    cni = { bin_dir = ${JSON.stringify(cniPlugins)}, conf_dir = ${JSON.stringify(join(folder, 'cni'))} }`;
  const kubelet = {
    apiVersion: 'kubelet.config.k8s.io/v1beta1',
    kind: 'KubeletConfiguration',
    tlsCertFile: await file('kubelet.crt', serving.cert),
    tlsPrivateKeyFile: await file('kubelet.key', serving.key),
    authentication: { x509: { clientCAFile: join(folder, 'ca.crt') } },
    failCgroupV1: false,
    failSwapOn: false,
    protectKernelDefaults: true,
    oomScoreAdj: 0,
    maxOpenFiles: process.report.getReport().userLimits.open_files.hard,
    makeIPTablesUtilChains: false,
    resolvConf: '',
    volumePluginDir: '/var/lib/kubelet/volume-plugins',
    // A busy machine must not evict a test's pods, nor collect images that cannot be pulled again.
    evictionHard: { 'memory.available': '0%' },
    imageGCHighThresholdPercent: 100,
  };
  const proxy = {
    apiVersion: 'kubeproxy.config.k8s.io/v1alpha1',
    kind: 'KubeProxyConfiguration',
    clientConnection: { kubeconfig: admin },
    mode: 'nftables',
    clusterCIDR: PODS,
    oomScoreAdj: 0,
    // These sysctls are the whole machine's.
    conntrack: { maxPerCore: 0, min: 0, tcpEstablishedTimeout: '0s', tcpCloseWaitTimeout: '0s' },
  };
  const controller = [`--kubeconfig=${admin}`, '--leader-elect=false', '--secure-port=0'];

  return {
    containerd: [`--config=${await file('containerd.toml', containerd)}`],
    kubelet: [
      `--config=${await file('kubelet.json', kubelet)}`,
      `--kubeconfig=${await file('kubelet.kubeconfig', kubeconfig({ main: identity }))}`,
      `--hostname-override=${NODE_NAME}`,
      `--node-ip=${NODE_IP}`,
    ],
    'kube-proxy': [
      `--config=${await file('proxy.json', proxy)}`,
      `--hostname-override=${NODE_NAME}`,
    ],
    'kube-scheduler': controller,
    'kube-controller-manager': [
      ...controller,
      `--root-ca-file=${join(folder, 'ca.crt')}`,
      '--flex-volume-plugin-dir=/var/lib/kubelet/volume-plugins',
      '--node-monitor-grace-period=5m',
    ],
  };
}
