import { expect, it } from 'vitest';
import { REASONS } from '../../../lib/job/reasons.js';
import { regenerated } from '../../../scripts/reference/main.js';
import { plain } from '../../../scripts/reference/markdown.js';
import { jsonSchema } from '../../../scripts/schema.js';
import { read, REFERENCE } from './manual.js';

it.each(REFERENCE)('%s is what `npm run generate` writes', async (page) => {
  expect(read(page)).toBe(await regenerated(page, read(page)));
});

it('a generated part that is out of date is written anew, and the text around it stays', async () => {
  const page = (part: string) => `Before.\n\n<!-- generated: ${part} -->\nOld.\n<!-- end -->\n`;
  const fresh = await regenerated('page.md', page('keys rollout'));
  expect(fresh).toMatch(/^Before\.\n[^]*`freezeUntil`/);
  expect(fresh).not.toContain('Old.');
  await expect(regenerated('page.md', page('keys rolout'))).rejects.toThrow('no key "rolout"');
});

it('every reason has one row', () => {
  const rows = read('docs/reference/reasons.md').match(/(?<=^\| (<a .*?<\/a>)?`)\w+/gm);
  expect(rows?.sort()).toEqual(Object.keys(REASONS).sort());
});

it('every key has a description, which some table shows', () => {
  const descriptions: string[] = [];
  JSON.stringify(jsonSchema(), (name, value) => {
    for (const [key, property] of Object.entries(name === 'properties' ? value : {})) {
      expect(property, key).toHaveProperty('description');
      descriptions.push(plain(property.description));
    }
    return value;
  });
  expect(descriptions.length).toBeGreaterThan(200);
  // The formatter escapes more than the generator does.
  const bare = (text: string) => text.replaceAll('\\', '');
  const reference = bare(REFERENCE.map(read).join());
  expect(descriptions.filter((text) => !reference.includes(bare(text)))).toEqual([]);
});
