import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import tseslint from 'typescript-eslint';

/** What each folder of lib/ may import from its siblings. Nothing in lib/ imports functions/. */
const layers = {
  util: [],
  pki: ['util'],
  kube: ['util'],
  rotation: ['util', 'pki'],
  report: ['util', 'rotation'],
  config: ['csr', 'trust', 'util', 'kube', 'pki', 'rotation'],
  reconcile: ['util', 'kube', 'pki', 'rotation', 'report'],
  trust: ['util', 'kube', 'pki', 'rotation', 'report', 'reconcile'],
  csr: ['util', 'kube', 'pki', 'report', 'reconcile'],
  credentials: ['util', 'kube', 'pki', 'report', 'config'],
  live: ['util', 'kube', 'pki', 'rotation', 'reconcile'],
  discover: ['util', 'kube', 'pki', 'rotation', 'report', 'config', 'reconcile'],
  fleet: [
    'csr',
    'credentials',
    'trust',
    'live',
    'pki',
    'util',
    'kube',
    'rotation',
    'report',
    'config',
    'reconcile',
    'manifests',
  ],
  manifests: ['csr', 'trust', 'util', 'kube', 'rotation', 'config'],
  service: ['util', 'kube', 'rotation', 'report', 'config', 'reconcile', 'fleet'],
  metrics: ['util', 'report', 'config', 'service'],
  events: [
    'csr',
    'trust',
    'util',
    'kube',
    'rotation',
    'report',
    'config',
    'reconcile',
    'fleet',
    'service',
    'schedule',
  ],
  schedule: ['util', 'report', 'config', 'reconcile', 'fleet', 'service'],
};
const withoutIo = ['pki', 'rotation'];

const importDirection = Object.entries(layers).map(([layer, allowed]) => ({
  files: [`lib/${layer}/**`],
  rules: {
    'no-restricted-imports': [
      'error',
      {
        patterns: [
          {
            regex: `^(\\.\\./)+(${['functions', ...Object.keys(layers)]
              .filter((other) => other !== layer && !allowed.includes(other))
              .join('|')})/`,
            message: `lib/${layer} may import only: ${allowed.join(', ') || 'itself'}.`,
          },
          ...(withoutIo.includes(layer)
            ? [{ regex: '^node:(?!crypto$|util$|net$)', message: `lib/${layer} does no I/O.` }]
            : []),
        ],
      },
    ],
  },
}));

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
