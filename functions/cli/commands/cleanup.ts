import { InvalidArgumentError } from 'commander';
import type { BundleCleanup } from '../../../lib/job/operation.js';
import { isObjectName } from '../../../lib/kube/names.js';
import { type AddCommand, examples } from '../command.js';

function parseTarget(text: string): BundleCleanup['target'] {
  const [, kind, name = ''] = /^(configmap|secret)\/(.*)$/i.exec(text) ?? [];
  if (!kind || !isObjectName(name))
    throw new InvalidArgumentError('Give configmap/NAME or secret/NAME.');
  return { kind: kind.toLowerCase() === 'secret' ? 'Secret' : 'ConfigMap', name };
}

export const addCleanup: AddCommand = (program, { sweep }) => {
  program
    .command('cleanup')
    .summary('remove what certrotor made for a webhook or a trust bundle that is gone')
    .description(
      "Deletes a certificate's record, and its Secret if certrotor created it. Changes no caBundle, and refuses while the webhook is still in service.",
    )
    .argument(
      '<name>',
      'a certificate in the configuration, or with --bundle-in a bundle that was in it',
    )
    .option(
      '--bundle-in <kind/name>',
      'take that bundle out of this target, in every namespace',
      parseTarget,
    )
    .addHelpText(
      'after',
      examples(
        {
          does: 'After uninstalling Kueue from one cluster',
          run: 'cleanup kueue --cluster staging',
        },
        {
          does: 'After deleting the bundle corp from the file',
          run: 'cleanup corp --bundle-in configmap/corp-ca',
        },
      ),
    )
    .action(async (name: string, { bundleIn: target }: { bundleIn?: BundleCleanup['target'] }) => {
      await sweep(
        target
          ? { kind: 'cleanup-bundle', bundle: name, target }
          : { kind: 'cleanup', certificate: name },
      );
    });
};
