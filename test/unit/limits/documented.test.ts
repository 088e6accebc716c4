import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { MAX_BYTES as MAX_REQUEST_BYTES } from '../../../lib/approvals/checks.js';
import { MAX_CERTIFICATES } from '../../../lib/bundles/read-pem.js';
import { MAX_BYTES as MAX_BUNDLE_BYTES } from '../../../lib/bundles/render.js';
import { MAX_NAMES } from '../../../lib/certificates/sources/cert-manager/request.js';
import {
  MAX_RECORDS,
  MAX_REQUESTS,
} from '../../../lib/certificates/sources/discovered/requests.js';
import {
  MAX_BYTES as MAX_CONFIG_BYTES,
  MAX_VALUES as MAX_CONFIG_VALUES,
} from '../../../lib/config/load.js';
import { MAX_ADDRESS_LENGTH } from '../../../lib/kube/auth/context.js';
import { MAX_CONTEXTS_BYTES } from '../../../lib/kube/auth/kubeconfig.js';
import { MAX_OUTPUT_BYTES } from '../../../lib/kube/auth/providers/exec.js';
import {
  MAX_LIST_BYTES,
  MAX_LIST_ITEMS,
  MAX_LIST_PAGES,
  MAX_LIST_WEIGHT,
} from '../../../lib/kube/client.js';
import { MAX_REPLY_VALUES } from '../../../lib/kube/transport/refusal.js';
import { MAX_REPLY_BYTES } from '../../../lib/kube/transport/session.js';
import { MAX_EVENT_BYTES } from '../../../lib/kube/transport/watch.js';
import { MAX_CRDS_WEIGHT } from '../../../lib/servers/inventory.js';
import { MAX_CALLERS_WEIGHT } from '../../../lib/servers/kinds.js';
import { MAX_BODY_BYTES } from '../../../lib/service/cloudevents/function.js';
import { MAX_SECRET_BYTES } from '../../../lib/util/secret.js';
import { MAX_FILE_BYTES } from '../../../lib/util/text.js';
import { MAX_DEPTH, MAX_TOKENS } from '../../../lib/util/yaml-syntax.js';
import { MAX_ALIASES, MAX_VALUES } from '../../../lib/util/yaml.js';
import * as catalogue from '../../../lib/certificates/sources/cert-manager/catalogue.js';
import { MAX_CHANGES } from '../../../lib/kube/mirror.js';
import { MAX_KEPT_WEIGHT } from '../../../lib/kube/mirrored.js';

const read = (path: string) => readFileSync(new URL(`../../../${path}`, import.meta.url), 'utf8');
const UNITS: Record<string, number> = { KiB: 2 ** 10, MiB: 2 ** 20, GiB: 2 ** 30 };

const LIMITS: Record<string, number> = {
  'The configuration file': MAX_CONFIG_BYTES,
  "A kubeconfig, a file that it names, or a bundle's source file": MAX_FILE_BYTES,
  'A file that holds a token, key or secret ID': MAX_SECRET_BYTES,
  'The output of a credential plugin': MAX_OUTPUT_BYTES,
  'The output of an `exec` source': MAX_FILE_BYTES,
  Tokens: MAX_TOKENS,
  Aliases: MAX_ALIASES,
  'Values in the configuration': MAX_CONFIG_VALUES,
  'Values in a kubeconfig': MAX_VALUES,
  "A kubeconfig's contexts": MAX_CONTEXTS_BYTES,
  'Characters in an address': MAX_ADDRESS_LENGTH,
  'Levels of nesting': MAX_DEPTH,
  'A reply from an API server': MAX_REPLY_BYTES,
  'JSON values in a reply, or in an event of a watch': MAX_REPLY_VALUES,
  'Objects in a list': MAX_LIST_ITEMS,
  'Pages of a list': MAX_LIST_PAGES,
  'All the pages of a list together': MAX_LIST_BYTES,
  'What is kept of a list': MAX_LIST_WEIGHT,
  'What is kept of the list of CRDs': MAX_CRDS_WEIGHT,
  'What is kept of each kind that has a `caBundle`': MAX_CALLERS_WEIGHT,
  'Each list that is kept of a watched cluster': MAX_KEPT_WEIGHT,
  'Changed objects that are remembered of a watched cluster': MAX_CHANGES,
  'One event of a watch': MAX_EVENT_BYTES,
  'An incoming event, or a batch of them': MAX_BODY_BYTES,
  'Certificates in a trust bundle, or in one of its sources': MAX_CERTIFICATES,
  'A trust bundle, PEM and truststore together': MAX_BUNDLE_BYTES,
  'A certificate signing request': MAX_REQUEST_BYTES,
  'Services of one namespace that ask for a certificate': MAX_REQUESTS,
  'Records in a namespace, for one more to be asked for': MAX_RECORDS,
  "cert-manager's Certificates in one namespace": catalogue.MAX_CERTIFICATES,
  'Names of one type in a Certificate': MAX_NAMES,
  'Certificates of CAs above a Certificate': catalogue.MAX_DEPTH,
};

test('the documented limits are those in the code', () => {
  const rows = read('docs/reference/limits.md').matchAll(
    /^\| (.+?) +\| ([\d,]+)(?: (\wiB))? +\|/gm,
  );
  const documented = [...rows].map(([, what, count = '', unit = '']) => [
    what,
    Number(count.replaceAll(',', '')) * (UNITS[unit] ?? 1),
  ]);
  expect(documented).toEqual(Object.entries(LIMITS));
});

test.each([
  'infra/helm/certrotor/values.yaml',
  'infra/cronjob/cronjob.yaml',
  'infra/knative/service.yaml',
])('the sizing table agrees with the resources in %s', (file) => {
  const [request = 0, limit = 0] = Array.from(read(file).matchAll(/memory: (\d+)Mi/g), ([, size]) =>
    Number(size),
  );
  const page = read('docs/reference/deployment.md');
  expect(page).toContain(`ask for ${request} MiB and 100m of CPU, and are limited to ${limit} MiB`);
  const rows = [...page.matchAll(/\| (\d+) MiB +\| (Fits the \w+|Needs)/g)];
  expect(rows.map(([, , advice]) => advice)).toContain('Fits the request');
  for (const [, peak, advice] of rows) {
    const fits = Number(peak) <= request ? 'request' : Number(peak) <= limit && 'limit';
    expect(advice).toBe(fits ? `Fits the ${fits}` : 'Needs');
  }
});
