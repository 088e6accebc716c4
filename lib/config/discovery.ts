import { z } from 'zod';
import { isFoundName } from '../certificates/sources/names.js';
import { UsageError } from '../util/errors.js';
import { parseSelector } from '../util/selector.js';
import { parsedBy } from './fields.js';
import { issuerSchema } from './issuer.js';

/** A pattern that can match nothing would leave a server managed that was meant to be left alone. */
function parseExclusion(text: string): string {
  if (isFoundName(text.replace(/[*?]/g, 'x'))) return text;
  const example = /^[a-z\d][a-z\d*?-]*$/.test(text) ? text : 'kube-system';
  throw new UsageError(
    `"${text}" must be NAMESPACE/SERVICE in lower case, such as ${example}/*, or a URL's host`,
  );
}

/** `certManager` has these too. */
export const finderKeys = {
  clusterSelector: parsedBy(parseSelector)
    .optional()
    .describe('A label selector for the clusters to search. Default: all.'),
  namespaceSelector: parsedBy(parseSelector)
    .optional()
    .describe('A label selector for the namespaces to search. Default: all.'),
};

export const discoverySchema = z.strictObject({
  mode: z
    .enum(['monitor', 'manage'])
    .optional()
    .describe(
      'manage also takes on what is proven safe, and Services that ask by annotation. Default: monitor.',
    ),
  ...finderKeys,
  exclude: z
    .array(parsedBy(parseExclusion))
    .nullish()
    .describe("Servers to leave out, as NAMESPACE/SERVICE or a URL's host, with * and ?."),
  issuer: issuerSchema
    .nullish()
    .describe(
      'Who signs for the webhooks that it takes on, and never for a Service that asks. Default: a CA for each.',
    ),
});
