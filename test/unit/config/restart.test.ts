import { expect, it } from 'vitest';
import { parseConfig } from '../../../lib/config/load.js';

const load = (settings: string, rest = '') =>
  parseConfig(
    `certificates: [{name: shop, secret: shop/tls, service: shop/hook, ${settings}}]\n${rest}`,
    'c.yaml',
  );
const HOOK = { kind: 'Deployment', name: 'hook' };

it.for<[string, string, object[], boolean]>([
  ['', '', [], false],
  ['restart: auto', '', [], false],
  ['restart: never', '', [], true],
  ['restart: []', '', [], false],
  [
    'restart: [deploy/hook, Deployment/hook, sts/db]',
    '',
    [HOOK, { kind: 'StatefulSet', name: 'db' }],
    false,
  ],
  ['', 'restart: never', [], true],
  ['restart: auto', 'restart: never', [], false],
  ['restart: [deploy/hook]', 'restart: never', [HOOK], false],
  ['restart: never', 'restart: [deploy/hook]', [], true],
])(
  '"%s" over the defaults "%s" lists %j, and never restarts: %s',
  ([own, defaults, ...expected]) => {
    const [spec] = load(own, `defaults: {${defaults}}`).certificates;
    expect([spec?.restart, spec?.neverRestarts]).toEqual(expected);
  },
);

it.for<[string, boolean]>([
  ['never', true],
  ['[deploy/hook]', false],
])('what is found takes only never from the defaults: %s', ([restart, neverRestarts]) => {
  const rest = `defaults: {restart: ${restart}, workloads: [ds/a]}\ndiscovery: {}\ncertManager: {}`;
  const { discovery, certManager } = load('', rest);
  const expected = { restart: [], workloads: [], neverRestarts };
  expect([discovery?.template, certManager?.template]).toMatchObject([expected, expected]);
});

it('workloads names each once, and asks for no restart', () => {
  expect(load('workloads: [deploy/hook, deployments.apps/hook]').certificates).toMatchObject([
    { workloads: [HOOK], restart: [] },
  ]);
});

it.for<[string, RegExp]>([
  ['restart: nevr', /restart.*did you mean "never"/],
  ['restart: false', /restart.*auto.*never/],
  ['restart: deployment/hook', /restart: must be a list/],
  ['restart: [deploymnt/hook]', /restart.*deploymnt\/hook/],
  ['restart: [deploy/shop/hook]', /restart.*deploy\/shop\/hook/],
  ['workloads: [hook]', /workloads.*"hook"/],
  ['workloads: auto', /workloads.*list/],
])('"%s" is refused with its cause', ([settings, cause]) => {
  expect(() => load(settings)).toThrow(cause);
});
