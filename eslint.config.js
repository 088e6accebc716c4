import { readdirSync } from 'node:fs';
import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import tseslint from 'typescript-eslint';
import { importRules } from './scripts/import-rules.js';

/** A folder of lib/ imports only from the tiers before its own. Nothing in lib/ imports functions/. */
const TIERS = [
  ['util'],
  ['pki'],
  ['kube'],
  ['clusters'],
  ['job'],
  ['servers'],
  ['certificates'],
  ['bundles', 'approvals', 'credentials'],
  ['issuers'],
  ['config'],
  ['sweep'],
  ['inspect'],
  ['report', 'manifests'],
  ['enroll', 'service'],
];

const unplaced = readdirSync(new URL('lib', import.meta.url)).find(
  (folder) => !TIERS.flat().includes(folder) && !folder.startsWith('.'),
);
if (unplaced) throw new Error(`Give lib/${unplaced} its place in TIERS, in eslint.config.js.`);

export default defineConfig(
  { ignores: ['dist', '.cache'] },
  js.configs.recommended,
  tseslint.configs.recommended,
  { languageOptions: { globals: { process: 'readonly', console: 'readonly', URL: 'readonly' } } },
  {
    files: ['functions/**/*.ts', 'lib/**/*.ts'],
    extends: [tseslint.configs.strictTypeChecked],
    plugins: { imports: importRules(TIERS) },
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      'imports/direction': 'error',
      'imports/no-circle': 'error',
      '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }],
      '@typescript-eslint/consistent-type-assertions': ['error', { assertionStyle: 'never' }],
      '@typescript-eslint/restrict-template-expressions': ['error', { allowNumber: true }],
      '@typescript-eslint/no-confusing-void-expression': ['error', { ignoreArrowShorthand: true }],
    },
  },
  {
    files: [
      'lib/pki/**',
      'lib/certificates/plan/**',
      'lib/certificates/restart/{case,guard,lag,plan}.ts',
    ],
    rules: {
      'no-restricted-imports': [
        'error',
        {
          patterns: [
            { regex: '^node:(?!crypto$|util$|net$)', message: 'This folder does no I/O.' },
            {
              regex:
                '/(kube/(?!api\\.js)|clusters/|apply/|sources/|servers/(view|server|probe|route|inventory))',
              allowTypeImports: true,
              message: 'This folder does no I/O.',
            },
          ],
        },
      ],
    },
  },
);
