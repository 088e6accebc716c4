import { jsonSchema } from '../schema.js';
import { code, plain, table } from './markdown.js';

interface Schema {
  readonly description?: string;
  readonly properties?: Readonly<Record<string, Schema>>;
  readonly required?: readonly string[];
  readonly items?: Schema;
  readonly anyOf?: readonly Schema[];
  readonly enum?: readonly string[];
  readonly const?: unknown;
}

/** Keys whose own keys have a table elsewhere, or have the shape of one that does. */
const TABLED: readonly (readonly [RegExp, string])[] = [
  [/^(clusters|hub)$/, 'clusters.md#keys'],
  [/^clusters\..*providers$/, 'clusters.md#providers'],
  [/^clusters\.allow$/, 'clusters.md#stored-credentials-are-untrusted'],
  [/^clusters\.renew$/, 'clusters.md#renewing-credentials'],
  [/^(certificates|defaults)$/, 'configuration.md#certificates'],
  [/^discovery$/, 'configuration.md#discovery'],
  [/^certManager$/, 'cert-manager.md#keys'],
  [/^rollout$/, 'configuration.md#rollout'],
  [/^(certificates|discovery)\.issuer$/, 'issuers.md#keys'],
  [/^trustBundles$|issuer\.(caBundle|awsKms\.certificate)$/, 'trust-bundles.md#keys'],
  [/^csrApprovals$/, 'approvals.md#keys'],
  [/^events$/, 'events.md#keys'],
  [/(\.token|Token|TokenKey|secretId)$/, 'configuration.md#secrets'],
];

/** A key may be a list, and may take one of several forms. */
function formsOf(schema: Schema): Schema[] {
  const inner = [...(schema.anyOf ?? []), ...(schema.items ? [schema.items] : [])];
  return [schema, ...inner.flatMap(formsOf)];
}

function childrenOf(schema: Schema): { key: string; child: Schema; isRequired: boolean }[] {
  return formsOf(schema).flatMap(({ properties = {}, required = [] }) =>
    Object.entries(properties).map(([key, child]) => ({
      key,
      child,
      isRequired: required.includes(key),
    })),
  );
}

function rowsOf(schema: Schema, base: readonly string[], below: readonly string[]): string[][] {
  return childrenOf(schema).flatMap(({ key, child, isRequired }) => {
    const path = [...below, key];
    const page = TABLED.find(([keys]) => keys.test([...base, ...path].join('.')))?.[1];
    const choices = formsOf(child).flatMap(
      (form) => form.enum ?? (typeof form.const === 'string' ? form.const : []),
    );
    const name = code(path.join('.'));
    const meaning = [
      ...(isRequired ? ['Required.'] : []),
      plain(child.description ?? ''),
      ...(choices.length > 0 ? [`Takes ${choices.map(code).join(', ')}.`] : []),
    ];
    const row = [page ? `[${name}](${page})` : name, meaning.join(' ')];
    return [row, ...(page ? [] : rowsOf(child, base, path))];
  });
}

/** The keys below one such as `certificates.issuer`, or with none those at the top. */
export function keys(path = ''): string {
  const base = path.split('.').filter(Boolean);
  const schema = base.reduce<Schema>((parent, name) => {
    const found = childrenOf(parent).find(({ key }) => key === name);
    if (!found) throw new Error(`There is no key "${path}"`);
    return found.child;
  }, jsonSchema());
  return table([path ? `Key under ${code(path)}` : 'Key', 'Meaning'], rowsOf(schema, base, []));
}
