import { writeFile } from 'node:fs/promises';
import { fileURLToPath } from 'node:url';
import { format, resolveConfig } from 'prettier';
import { z } from 'zod';
import { fileSchema } from '../lib/config/schema.js';

export const SCHEMA_PATH = fileURLToPath(new URL('../docs/certrotor.schema.json', import.meta.url));

/** Of the file as it is written, before parsing. Draft 7 is the one that every editor reads. */
export function jsonSchema(): object {
  const schema = z.toJSONSchema(fileSchema, { io: 'input', target: 'draft-7' });
  return { title: 'certrotor.yaml', ...schema };
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const style = { ...(await resolveConfig(SCHEMA_PATH)), filepath: SCHEMA_PATH };
  await writeFile(SCHEMA_PATH, await format(JSON.stringify(jsonSchema()), style));
}
