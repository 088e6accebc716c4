// The two promises to callers, judged by what pods serve.
import { type Caller, nameOf, type Server } from './server.js';
import { parse } from './tls.js';

const newPod = ({ loadable }: Server) => ({ name: 'a pod that starts now', chain: loadable });

function workingCalls(server: Server, excused: ReadonlySet<Caller>): string[] {
  const stragglers = server.everLoadable.map((chain) => ({
    name: `a pod that still serves ${parse(chain)[0]!.serialNumber}`,
    chain,
  }));
  const pods = [...server.pods, newPod(server), ...stragglers];
  return server.callers.flatMap((caller) => {
    if (excused.has(caller)) return [];
    const roots = parse(server.bundleOf(caller));
    return pods
      .filter(({ chain }) => server.accepts(caller, chain, roots))
      .map(({ name }) => `${nameOf(caller)} at ${name}`);
  });
}

/** No write turns a caller and a pod that worked together into a pair that fails. */
export function checkWrite<T>(
  servers: readonly Server[],
  write: () => T,
  excused: ReadonlySet<Caller> = new Set(),
): T {
  const working = () => servers.flatMap((server) => workingCalls(server, excused));
  const before = working();
  const reply = write();
  const after = new Set(working());
  const broken = before.find((call) => !after.has(call));
  if (broken) throw new Error(`a write broke ${broken}, after ${servers[0]!.history}`);
  return reply;
}

/** Healthy means that each caller accepts every ready pod, and one that starts now. */
export function checkHealthy(server: Server, context: string, callers = server.callers) {
  for (const { name, chain } of [newPod(server), ...server.readyPods]) {
    const failing = callers.find((caller) => !server.accepts(caller, chain));
    if (failing)
      throw new Error(
        `Healthy while ${nameOf(failing)} fails at ${name}, under ${context}, after ${server.history}`,
      );
  }
}

/** Where a server has pods, Healthy also means that one is ready, and that all serve the Secret's leaf. */
export function checkRotated(server: Server, context: string) {
  const { readyPods, loadable, history } = server;
  const behind = readyPods.find(
    ({ chain }) => !parse(chain)[0]!.raw.equals(parse(loadable)[0]!.raw),
  );
  const fault = readyPods.length === 0 ? 'no pod is ready' : behind && `${behind.name} lags`;
  if (fault) throw new Error(`Healthy while ${fault}, under ${context}, after ${history}`);
}
