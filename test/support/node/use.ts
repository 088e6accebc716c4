import { afterAll, inject } from 'vitest';
import { useCluster } from '../scenario.js';
import { type Node, startNode } from './node.js';
import { type Kubelet, playedKubelet, realKubelet } from './pods.js';

declare module 'vitest' {
  interface ProvidedContext {
    /** The archive for a real node. Only the project `node` has one. */
    images?: string;
  }
}

/** A real node for one test file. */
export async function useNode(): Promise<Node> {
  const node = await startNode(inject('images')!);
  afterAll(() => node.stop());
  return node;
}

/** For tests that run twice: on the real node in the project `node`, and elsewhere on the stand-in. */
export async function useEitherKubelet() {
  const images = inject('images');
  const cluster = await useCluster(images ? () => startNode(images) : undefined);
  const start = images ? realKubelet : playedKubelet;
  return {
    ...cluster,
    startPods: async (namespace: string): Promise<Kubelet> => start(cluster.plane, namespace),
  };
}
