// Someone who pastes the commands of a message, and does nothing else.
import { MINUTE, SECOND } from '../../../../lib/util/time.js';
import { BY_KUBECTL, type Workload } from './workload.js';

const PATIENCE = 30 * MINUTE;
const POLL = 20 * SECOND;

export function followAdvice(message: string, workload: Workload, pass: (time: number) => void) {
  const { server, shape } = workload;
  const { cluster } = server;
  const id = `${shape.kind.toLowerCase()}/${server.service}`;

  function waitUntil(isDone: () => boolean) {
    for (const end = cluster.now + PATIENCE; !isDone(); pass(POLL))
      if (cluster.now > end) throw new Error(`this advice does not work: ${message}`);
  }

  for (const [, command = ''] of message.matchAll(
    /^ +kubectl --context model (?:-n shop )?(.*)$/gm,
  )) {
    const [, pod] = /^delete pod (\S+)$/.exec(command) ?? [];
    const [, kind, name, patch] = /^patch (\w+) (\S+) -p '(.*)'$/.exec(command) ?? [];
    if (pod) workload.deletePod(pod);
    else if (patch)
      cluster.edit(`${kind}s`, name!, ({ webhooks }) => {
        for (const change of JSON.parse(patch).webhooks)
          Object.assign(
            webhooks.find(({ name }: { name: string }) => name === change.name),
            change,
          );
      });
    else if (command === `rollout resume ${id}`) workload.edit((spec) => (spec.paused = false));
    else if (command === `rollout restart ${id}`)
      workload.edit(({ template: { metadata } }) => {
        metadata.annotations = { ...metadata.annotations, [BY_KUBECTL]: `${cluster.now}` };
      });
    else if (command === `rollout status ${id}`) waitUntil(() => !workload.isRollingOut);
    else if (command.startsWith('wait '))
      waitUntil(() => server.readyPods.length === shape.replicas);
    else if (!/^(describe|get|logs) /.test(command)) throw new Error(`no such command: ${command}`);
    pass(SECOND);
  }
  if (shape.strategy === 'paused') workload.edit((spec) => (spec.paused = true));
}
