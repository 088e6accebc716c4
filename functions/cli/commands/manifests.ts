import { type Command, Option } from 'commander';
import { type AddCommand, examples, given } from '../command.js';
import type { ManifestFlags } from '../manifests.js';
import { moreLabels, namespaceName, objectName } from '../object-flags.js';

/** As a manager of its own, and without force, it can change no CRD that another has installed. */
const APPLY_CRDS = 'kubectl apply --server-side --field-manager=certrotor-crds -f -';

function another(value: string, earlier: readonly string[] = []): string[] {
  return [...earlier, given(value)];
}

export const addManifests: AddCommand = (program, { host, flags }) => {
  program
    .command('manifests')
    .summary("print a cluster's least-privilege RBAC and Knative sources")
    .description(
      'Prints all the RBAC that this configuration needs in a cluster, and no more, as YAML or, with -o json, as a List. --context and --kubeconfig name the cluster that it is for, and the namespaces that this lacks are left out. Without them it contacts no member. --cluster takes one name here, and --selector covers all the clusters that match; without either, every certificate is covered.',
    )
    .option('--name <name>', 'what the objects are called', objectName, 'certrotor')
    .option(
      '--namespace <name>',
      'where the service accounts and sources go',
      namespaceName,
      'certrotor',
    )
    .option('--user <name>', 'bind a user in place of a service account; repeatable', another)
    .option('--group <name>', 'bind a group in place of a service account; repeatable', another)
    .option(
      '--labels <labels>',
      'the labels that the cluster will have, as KEY=VALUE,...',
      moreLabels,
    )
    .option('--create-namespaces', 'with --context: create them instead; no Namespace is printed')
    .addOption(
      new Option(
        '--hub',
        "print what the hub needs instead: to read the sources' Secrets",
      ).conflicts(['watch', 'live', 'cleanup', 'sink', 'labels']),
    )
    .addOption(
      new Option(
        '--cert-manager-crds',
        "print instead the CRDs that cert-manager's charts need; it takes no configuration",
      ).conflicts(['hub', 'watch', 'live', 'cleanup', 'sink', 'user', 'group', 'labels']),
    )
    .option('--watch', 'grant what `serve --watch` needs (default)')
    .option('--no-watch', 'leave that out')
    .option('--live', 'grant the contact with pods even under live: false')
    .option('--no-live', 'leave out the contact with pods')
    .option('--cleanup', 'grant what `cleanup` and `release` need (default)')
    .option('--no-cleanup', 'leave that out')
    .option('--sink <url>', "add ApiServerSources that send the cluster's changes to this address")
    .option('--no-secret-events', 'with --sink: give Knative no access to Secrets')
    .addHelpText(
      'after',
      examples(
        {
          does: 'Prepare a cluster',
          run: 'manifests --cluster prod-1 | kubectl --context prod-1 apply -f -',
        },
        {
          does: 'One that no source lists yet, and has nothing installed',
          run: 'manifests --cluster prod-7 --labels env=prod --context prod-7 --create-namespaces',
        },
        {
          does: 'Let charts ask for cert-manager',
          run: `manifests --cert-manager-crds | ${APPLY_CRDS}`,
        },
        { does: 'Bind the group of an EKS access entry', run: 'manifests --group certrotor' },
        {
          does: "Let that group read Argo CD's clusters",
          run: 'manifests --hub --group certrotor',
        },
        {
          does: 'Have Knative report changes',
          run: 'manifests --cluster prod-1 --sink https://certrotor.example.com',
        },
      ),
    )
    .action(
      async (
        own: ManifestFlags & { readonly hub?: boolean; readonly certManagerCrds?: boolean },
        command: Command,
      ) => {
        const cluster = flags().context ?? flags().kubeconfig;
        if (own.certManagerCrds && cluster)
          command.error('error: --cert-manager-crds reaches no cluster; give that to kubectl');
        if (own.createNamespaces && !cluster)
          command.error('error: --create-namespaces needs --context NAME, to say where');
        const { printCertManagerCrds, printHubManifests, printManifests } =
          await import('../manifests.js');
        if (own.certManagerCrds) printCertManagerCrds(flags(), host, APPLY_CRDS);
        else await (own.hub ? printHubManifests : printManifests)({ ...flags(), ...own }, host);
      },
    );
};
