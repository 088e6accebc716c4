// To leave a Service out is to leave its Secret alone, whoever else serves that.
import { idOf, type NamespacedName, serviceHost } from '../../../kube/api.js';
import { KubeError, requestFailure } from '../../../kube/errors.js';
import type { Certificate } from '../../../pki/certificate.js';
import { covers } from '../../../pki/names.js';
import { secretsOf } from '../../../servers/pods.js';
import { entriesOfSecret } from '../../../servers/secret.js';
import { podSpecsBehind } from '../../../servers/view.js';
import { isIssuedTo } from '../../spec.js';
import type { Place as Searched } from './binding.js';
import { recordOf } from './facts.js';
import { optsOut } from './requests.js';

type Place = Pick<Searched, 'view' | 'namespace'>;

/** Of one namespace. */
export interface Exclusions {
  /** The Services that have opted out, or are excluded. Undefined if they could not be listed. */
  readonly listed: readonly NamespacedName[] | undefined;
  /** Left out or not. */
  readonly called: readonly NamespacedName[];
  readonly isExcluded: (id: string) => boolean;
}

/** Those of the Secret, and the last one of its record. */
export async function leavesIn({ view, namespace }: Place, name: string): Promise<Certificate[]> {
  const at = { namespace, name };
  const secret = await view.secret(at).catch((error: unknown) => void requestFailure(error));
  return [
    (await recordOf(view, at))?.leaf,
    ...entriesOfSecret(name, secret).chains.map(({ chain }) => chain[0]),
  ].filter((leaf) => leaf !== undefined);
}

/** With no list, each Service that could have these leaves is read. One that cannot be is left out. */
async function readLeftOut(
  { view, namespace }: Place,
  { called, isExcluded }: Exclusions,
  leaves: readonly Certificate[],
): Promise<NamespacedName[]> {
  const named = leaves.flatMap((leaf) =>
    leaf.names.dns
      .map((host) => ({ namespace, name: host.split('.')[0] ?? '' }))
      .filter((service) => isIssuedTo(leaf, service)),
  );
  const found = [...called, ...named].map(async (at) => {
    const { service } = await view.backend(at);
    const isLeftOut =
      service instanceof KubeError ||
      (service && (isExcluded(idOf(at)) || optsOut(service.metadata.annotations)));
    return isLeftOut ? [at] : [];
  });
  return (await Promise.all(found)).flat();
}

export async function objectionOfLeftOut(
  place: Place,
  exclusions: Exclusions,
  secret: string,
): Promise<string | undefined> {
  const { listed, called } = exclusions;
  if (listed?.length === 0) return undefined;
  const leaves = await leavesIn(place, secret);
  for (const service of listed ?? (await readLeftOut(place, exclusions, leaves))) {
    const isCalled = called.some(({ name }) => name === service.name);
    const { specs = [] } =
      isCalled && leaves.length === 0 ? await podSpecsBehind(place.view, service) : {};
    const isShared =
      leaves.some((leaf) =>
        isCalled ? covers(leaf.names, serviceHost(service)) : isIssuedTo(leaf, service),
      ) || specs.some((spec) => secretsOf(spec).includes(secret));
    if (isShared) return `the Service ${idOf(service)} has the same Secret, and is left out`;
  }
  return undefined;
}
