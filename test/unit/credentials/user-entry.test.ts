import { expect, test } from 'vitest';
import { changeUser, type Changes, userIn } from '../../../lib/credentials/stored-user.js';

const OLD = 'old.aaaaaaaaaaaaaaaaaaaa';
const NEW = 'new.bbbbbbbbbbbbbbbbbbbb';
const BLOCK = `# café\nusers:\n- name: other\n  user: {token: theirs}\n- name: me\n  user:\n    as: x # one\n    token: ${OLD}   # two\n`;
const JSON_TEXT = JSON.stringify({ users: [{ name: 'me', user: { token: OLD } }] }, null, 2);

function change(bytes: Buffer, changes: Changes) {
  return changeUser(bytes, 'me', userIn(bytes, 'me') ?? {}, changes) ?? Buffer.alloc(0);
}

test.each<[string, string, (text: string) => Buffer]>([
  ['UTF-8', BLOCK, (text) => Buffer.from(text)],
  ['CRLF with a BOM', BLOCK, (text) => Buffer.from(`\uFEFF${text.replaceAll('\n', '\r\n')}`)],
  ['CR alone', BLOCK, (text) => Buffer.from(text.replaceAll('\n', '\r'))],
  ['Latin-1', BLOCK, (text) => Buffer.from(text, 'latin1')],
  ['UTF-16LE', BLOCK, (text) => Buffer.from(`\uFEFF${text}`, 'utf16le')],
  ['UTF-16BE', BLOCK, (text) => Buffer.from(`\uFEFF${text}`, 'utf16le').swap16()],
  ['a file with no last newline', BLOCK.trimEnd(), (text) => Buffer.from(text)],
  ['JSON', JSON_TEXT, (text) => Buffer.from(text)],
])('in %s, no byte but the credential changes', (_, text, encode) => {
  const staged = change(encode(text), { extensions: [{ name: 'a', extension: { key: 'k\n' } }] });
  expect(userIn(staged, 'me')?.extensions).toHaveLength(1);
  const restaged = change(staged, { extensions: [{ name: 'b' }] });
  expect(change(restaged, { token: NEW, extensions: undefined })).toEqual(
    encode(text.replace(OLD, NEW)),
  );
});

test('an extension is removed after kubectl has rewritten it as a block', () => {
  const head = `users:\n- name: me\n  user:\n    token: ${OLD}\n`;
  const text = `${head}    extensions:\n    - extension:\n        key: |\n          k\n      name: a\nkind: Config\n`;
  expect(change(Buffer.from(text), { extensions: undefined }).toString()).toBe(
    `${head}kind: Config\n`,
  );
});

test('a repeated key is removed altogether', () => {
  const head = `users:\n- name: me\n  user:\n    token: ${OLD}\n`;
  const text = `${head}    extensions: []\n    extensions: [{name: a}]\n`;
  expect(change(Buffer.from(text), { extensions: undefined }).toString()).toBe(head);
});

test('a user who has changed since it was read is not written', () => {
  expect(
    changeUser(Buffer.from(BLOCK), 'me', { token: 'earlier' }, { token: NEW }),
  ).toBeUndefined();
});

test.each([
  `users:\n- {name: me, user: &u {token: ${OLD}}}\n- {name: other, user: *u}\n`,
  `users:\n- {name: other, user: &u {token: ${OLD}}}\n- {name: me, user: *u}\n`,
])('a user whom an anchor ties to another is refused', (text) => {
  expect(() => change(Buffer.from(text), { token: NEW })).toThrow('cannot be changed alone');
});
