import { existsSync, readFileSync } from 'node:fs';

export function version(): string {
  // The nearest: a bundle has a manifest of its own.
  const manifest = ['./', '../', '../../']
    .map((folder) => new URL(`${folder}package.json`, import.meta.url))
    .find((url) => existsSync(url));
  const fields: unknown = manifest && JSON.parse(readFileSync(manifest, 'utf8'));
  return fields instanceof Object && 'version' in fields ? String(fields.version) : 'unknown';
}
