import { readFileSync } from 'node:fs';
import { Ajv } from 'ajv';
import { expect, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { fileSchema } from '../../../lib/config/schema.js';
import {
  jsonSchema,
  SCHEMA_PATH,
  VALUES_SCHEMA_PATH,
  valuesSchema,
} from '../../../scripts/schema.js';
import { PAGES } from '../docs/manual.js';

const shipped = JSON.parse(readFileSync(SCHEMA_PATH, 'utf8'));
const validate = new Ajv({ allowUnionTypes: true }).compile(shipped);

/** The docs also show Helm values and manifests, whose keys are not ours, or not only ours. */
const isConfiguration = (value: object) =>
  Object.keys(value).length > 0 && Object.keys(value).every((key) => key in fileSchema.shape);

const examples = PAGES.flatMap((page) =>
  [...readFileSync(page, 'utf8').matchAll(/^```yaml\n(.*?)^```/gms)]
    .flatMap(([, yaml]) => parseAllDocuments(yaml!, { merge: true }))
    .map((document) => ({ page, value: document.toJS() ?? {} }))
    .filter(({ value }) => isConfiguration(value)),
);

test('the JSON Schema is what `npm run generate` writes', () => {
  expect(shipped).toEqual(jsonSchema());
  expect(JSON.parse(readFileSync(VALUES_SCHEMA_PATH, 'utf8'))).toEqual(valuesSchema());
});

test('the examples are found', () => {
  expect(examples.length).toBeGreaterThan(10);
});

test.for(examples)('it accepts an example in $page', ({ value }) => {
  validate(value);
  expect(validate.errors).toBeNull();
});

test('it accepts a list whose last entry was commented out', () => {
  expect(validate({ certificates: null })).toBe(true);
});

test.for([
  ['certificate', { certificate: [] }],
  ['servce', { certificates: [{ name: 'shop', servce: 'shop/webhook' }] }],
  ['lifetime', { defaults: { ca: { lifetime: '730d' } } }],
] as const)('it refuses the unknown key %s', ([additionalProperty, value]) => {
  expect(validate(value)).toBe(false);
  expect(validate.errors?.map(({ params }) => params)).toContainEqual({ additionalProperty });
});

test('it refuses a duration without a unit', () => {
  expect(validate({ defaults: { duration: 90 } })).toBe(false);
});
