import { readFileSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { fileURLToPath } from 'node:url';
import { format, resolveConfig } from 'prettier';
import { z } from 'zod';
import { fileSchema } from '../lib/config/schema.js';

const path = (file: string): string => fileURLToPath(new URL(`../${file}`, import.meta.url));

export const SCHEMA_PATH = path('docs/certrotor.schema.json');
export const VALUES_SCHEMA_PATH = path('infra/helm/certrotor/values.schema.json');

/** Of the file as it is written, before parsing. Draft 7 is the one that every editor reads. */
export function jsonSchema(): object {
  const schema = z.toJSONSchema(fileSchema, { io: 'input', target: 'draft-7' });
  return { title: 'certrotor.yaml', ...schema };
}

/** The chart's own values, which are written by hand, and beside them the keys of certrotor.yaml. */
export function valuesSchema(): object {
  const own = JSON.parse(readFileSync(path('infra/helm/own-values.schema.json'), 'utf8'));
  const { properties } = z.toJSONSchema(fileSchema, { io: 'input', target: 'draft-7' });
  // Helm reads a bare off as false.
  const schedule = { anyOf: [properties?.schedule, { const: false }] };
  const config = {
    type: 'object',
    additionalProperties: false,
    properties: { ...properties, schedule },
  };
  const keys = Object.keys(config.properties).map((key) => {
    if (key in own.properties) throw new Error(`The chart has a value "${key}" of its own`);
    return [key, { $ref: `#/definitions/config/properties/${key}` }];
  });
  return {
    $comment: 'Written by npm run generate.',
    ...own,
    definitions: { ...own.definitions, config },
    properties: { ...own.properties, ...Object.fromEntries(keys) },
  };
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const schemas = { [SCHEMA_PATH]: jsonSchema(), [VALUES_SCHEMA_PATH]: valuesSchema() };
  for (const [filepath, schema] of Object.entries(schemas)) {
    const style = { ...(await resolveConfig(filepath)), filepath };
    await writeFile(filepath, await format(JSON.stringify(schema), style));
  }
}
