import { readdirSync } from 'node:fs';
import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import tseslint from 'typescript-eslint';

/** A folder of lib/ imports only from the tiers above its own. Nothing in lib/ imports functions/. */
const TIERS = [
  ['util'],
  ['pki'],
  ['rotation'],
  ['kube', 'report'],
  ['reconcile'],
  ['trust', 'csr', 'live'],
  ['config'],
  ['credentials', 'discover', 'manifests'],
  ['fleet'],
  ['service'],
  ['schedule', 'metrics'],
  ['events'],
];
const WITHOUT_IO = ['pki', 'rotation'];

const unplaced = readdirSync(new URL('lib', import.meta.url)).find(
  (folder) => !TIERS.flat().includes(folder) && !folder.startsWith('.'),
);
if (unplaced) throw new Error(`Give lib/${unplaced} its place in TIERS, in eslint.config.js.`);

const importDirection = TIERS.flatMap((tier, depth) =>
  tier.map((folder) => {
    const barred = ['functions', ...TIERS.slice(depth).flat()].filter((other) => other !== folder);
    const pattern = `^(\\.\\./)+(${barred.join('|')})\\W`;
    const message = `lib/${folder} may import only from: ${TIERS.slice(0, depth).flat().join(', ') || 'itself'}.`;
    const io = { regex: '^node:(?!crypto$|util$|net$)', message: `lib/${folder} does no I/O.` };
    return {
      files: [`lib/${folder}/**`],
      rules: {
        'no-restricted-imports': [
          'error',
          { patterns: [{ regex: pattern, message }, ...(WITHOUT_IO.includes(folder) ? [io] : [])] },
        ],
        'no-restricted-syntax': [
          'error',
          {
            selector: `ImportExpression[source.value=/${pattern.replaceAll('/', '\\u002f')}/]`,
            message,
          },
        ],
      },
    };
  }),
);

export default defineConfig(
  { ignores: ['dist', '.cache'] },
  js.configs.recommended,
  tseslint.configs.recommended,
  { languageOptions: { globals: { process: 'readonly', console: 'readonly', URL: 'readonly' } } },
  {
    files: ['functions/**/*.ts', 'lib/**/*.ts'],
    extends: [tseslint.configs.strictTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }],
      '@typescript-eslint/consistent-type-assertions': ['error', { assertionStyle: 'never' }],
      '@typescript-eslint/restrict-template-expressions': ['error', { allowNumber: true }],
      '@typescript-eslint/no-confusing-void-expression': ['error', { ignoreArrowShorthand: true }],
    },
  },
  importDirection,
);
