import { join, relative } from 'node:path';
import { parseArgs } from 'node:util';
import { shellQuote } from '../../lib/util/words.js';
import { bundleCli, CLI } from '../../test/support/cli.js';
import { controlPlaneBinaries } from '../../test/support/programs/binaries.js';
import { startFleet } from './fleet.js';
import { tellStory } from './story.js';

function howToTry(folder: string): string {
  const certrotor = `node ${shellQuote(relative(process.cwd(), CLI))}`;
  return `
The fleet is still running. In another terminal, in this folder:

  export CERTROTOR_CONFIG=${shellQuote(join(folder, 'certrotor.yaml'))}
  ${certrotor} scan -o html > scan.html
  ${certrotor} status
  ${certrotor} rotate shop --ca --wait
  kubectl --kubeconfig ${shellQuote(join(folder, 'kubeconfig'))} -n shop get secrets,events

Press Ctrl-C here to stop it and clean up.`;
}

async function main(): Promise<number> {
  const { values } = parseArgs({ options: { keep: { type: 'boolean' } } });
  await Promise.all([controlPlaneBinaries(), bundleCli()]);
  const interrupted = new Promise<undefined>((resolve) => {
    for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP'])
      process.on(signal, () => resolve(undefined));
  });

  console.log('Starting three control planes (kube-apiserver and etcd), with HTTPS webhooks.');
  console.log(
    'Admission, CRD conversion and aggregated API requests go through them, and are counted.',
  );
  const fleet = await startFleet();
  try {
    const total = await Promise.race([tellStory(fleet), interrupted]);
    if (!total) return 130;
    const { requests, failures, touched } = total;
    console.log(
      `\nIn all, apart from the wiped caBundle: ${requests} requests, ${failures.length} failed.`,
    );
    for (const failure of new Set(failures)) console.log(`  ${failure}`);
    if (values.keep) {
      console.log(howToTry(fleet.folder));
      await interrupted;
    }
    return failures.length === 0 && touched.length === 0 ? 0 : 1;
  } finally {
    await fleet.stop();
  }
}

// Exiting outright ends an interrupted story, and with it any server that is still up.
process.exit(
  await main().catch((error: unknown) => {
    console.error(error instanceof Error ? error.message : error);
    return 1;
  }),
);
