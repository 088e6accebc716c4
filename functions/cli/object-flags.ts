// Parsers for the flags that name and label Kubernetes objects.

import { InvalidArgumentError, Option } from 'commander';
import type { NamespacedName } from '../../lib/kube/api.js';
import { isLabel, isObjectName, MAX_LABEL } from '../../lib/kube/names.js';
import { isLabelKey, isLabelValue, type Labels } from '../../lib/util/selector.js';

/** Short enough that what Knative and we append to it still fits in a label. */
const MAX_NAME = 40;

const dnsLabel =
  (limit: number) =>
  (value: string): string => {
    if (value.length <= limit && isLabel(value)) return value;
    throw new InvalidArgumentError(
      `Use up to ${limit} lower-case letters, digits and inner hyphens.`,
    );
  };

export const objectName = dnsLabel(MAX_NAME);
export const namespaceName = dnsLabel(MAX_LABEL);

export function moreLabels(text: string, earlier: Labels = {}): Labels {
  const pairs = (text.trim() === '' ? [] : text.split(',')).map((pair): [string, string] => {
    const [key = '', value, ...rest] = pair.split('=').map((part) => part.trim());
    if (isLabelKey(key) && value !== undefined && isLabelValue(value) && rest.length === 0)
      return [key, value];
    throw new InvalidArgumentError('Write KEY=VALUE, with commas between labels.');
  });
  return { ...earlier, ...Object.fromEntries(pairs) };
}

function account(text: string): NamespacedName {
  const [namespace = '', name = '', ...rest] = text.split('/');
  if (isLabel(namespace) && isObjectName(name) && rest.length === 0) return { namespace, name };
  throw new InvalidArgumentError('Give NAMESPACE/NAME.');
}

export function hubAccountOption(): Option {
  const help = "the service account that reads the hub (default: the Helm chart's)";
  return new Option('--hub-account <namespace/name>', help).argParser(account);
}
