// All that is read of a cluster before any Certificate is served. It is the whole cluster's even for
// one namespace, so that every run gives a caBundle to the same Certificate.

import { idOf } from '../../../servers/server.js';
import type { FindingRun } from '../source.js';
import { selectNamespaces } from '../../found/settings.js';
import type { Recollection } from '../../record/cache.js';
import { type FirstLook, readingSecretsOnce } from '../../observe/first-look.js';
import { takeInventory } from '../../../servers/inventory.js';
import { RECORD_SUFFIX } from '../../spec.js';
import type { NamespacedName } from '../../../kube/api.js';
import { requestFailure } from '../../../kube/errors.js';
import { SECRETS } from '../../../kube/resources/secrets.js';
import { type Catalogue, catalogueOf, entriesOf } from './catalogue.js';
import { assign, type Assignment } from './injection.js';
import { type Listing, listObjects } from './listing.js';
import { type ApiObject, CERTIFICATES, CLUSTER_ISSUERS, ISSUERS } from './objects.js';
import { signOfCertManager } from './presence.js';
import { ALLOWS_INJECTION, readRequest } from './request.js';
import { CERTIFICATE_NAME } from './secret-metadata.js';
import type { CertManager } from './settings.js';

export interface Survey extends Assignment {
  readonly look: FirstLook;
  readonly catalogue: Catalogue;
  /** Of both kinds. */
  readonly issuers: readonly ApiObject[];
  /** What shows that a real cert-manager runs. */
  readonly rival: string | undefined;
  readonly unread: Listing['unread'];
  readonly hasCrds: boolean;
}

export async function takeSurvey(run: FindingRun, settings: CertManager): Promise<Survey> {
  const since = run.locks.moment();
  const api = readingSecretsOnce(run.api);
  const selection = selectNamespaces(api, settings);
  const listing = Promise.all([
    listObjects(api, CERTIFICATES, selection),
    listObjects(api, ISSUERS, selection),
    listObjects(api, CLUSTER_ISSUERS, selection),
    selection,
  ]).then(([all, namespaced, shared, matches]) => {
    const unread = new Map([all, namespaced].flatMap((each) => [...(each?.unread ?? [])]));
    const isSelected = (namespace?: string): boolean =>
      matches(namespace) && !unread.has(namespace ?? '');
    const selected = (listed: Listing | undefined): ApiObject[] =>
      (listed?.objects ?? []).filter(
        ({ metadata: { namespace, deletionTimestamp } }) =>
          !deletionTimestamp && (namespace === undefined || isSelected(namespace)),
      );
    const issuers = [namespaced, shared].flatMap(selected);
    const entries = entriesOf(selected(all), issuers, settings);
    return { issuers, entries, isSelected, unread, hasCrds: all !== undefined };
  });
  const recollection: Recollection = {
    needsBundle: ({ inert }) => !inert,
    // Anyone can make a record in their own namespace, and could hide others' CRDs with it.
    async records(others) {
      const named = new Set(others.map(({ injection }) => injection?.source.split('/')[0]));
      return (await listing).entries.flatMap(({ secret }) =>
        secret && named.has(secret.namespace)
          ? { ...secret, name: secret.name + RECORD_SUFFIX }
          : [],
      );
    },
  };
  const taking = takeInventory(api, [], recollection);
  const [inventory, rival, { issuers, entries, isSelected, unread, hasCrds }] = await Promise.all([
    taking,
    signOfCertManager(run, taking),
    listing,
  ]);

  const annotationOf = async (secret: NamespacedName, key: string): Promise<string | undefined> =>
    (await api.get(SECRETS, secret).catch((error: unknown) => void requestFailure(error)))?.metadata
      .annotations?.[key];
  const catalogue = await catalogueOf(entries, (secret) => annotationOf(secret, CERTIFICATE_NAME));
  async function allowsInjection(secret: NamespacedName): Promise<boolean> {
    const asked = readRequest(catalogue.holders.get(idOf(secret))?.object.spec ?? {});
    const promised =
      'secretTemplate' in asked ? asked.secretTemplate.annotations[ALLOWS_INJECTION] : undefined;
    return (promised ?? (await annotationOf(secret, ALLOWS_INJECTION))) === 'true';
  }
  return {
    look: { inventory, api, since, recollection },
    catalogue,
    issuers,
    rival,
    unread,
    hasCrds,
    ...(await assign(inventory, { catalogue, isSelected, allowsInjection })),
  };
}
