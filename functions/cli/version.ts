import { existsSync, readFileSync } from 'node:fs';

export function version(): string {
  // The compiled file lies one folder deeper than its source.
  const manifest = ['../../package.json', '../../../package.json']
    .map((path) => new URL(path, import.meta.url))
    .find((url) => existsSync(url));
  const fields: unknown = manifest && JSON.parse(readFileSync(manifest, 'utf8'));
  return fields instanceof Object && 'version' in fields ? String(fields.version) : 'unknown';
}
