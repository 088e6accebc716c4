import { expect, test } from 'vitest';
import { proxyFor } from '../../../lib/util/proxy/rules.js';

const via = (url: string, env: Record<string, string>) => proxyFor(new URL(url), env)?.href;

test.for([
  [{ HTTPS_PROXY: 'http://a:1', https_proxy: 'http://b:1' }, 'http://a:1/'],
  [{ HTTPS_PROXY: '', https_proxy: 'http://b:1' }, 'http://b:1/'],
  [{ HTTPS_PROXY: 'proxy.corp:3128' }, 'http://proxy.corp:3128/'],
  [{ HTTPS_PROXY: 'me:secret@[fd00::1]:3128' }, 'http://me:secret@[fd00::1]:3128/'],
  [{ HTTPS_PROXY: 'socks5://a:1080' }, 'socks5h://a:1080'],
  [{ HTTP_PROXY: 'http://a:1', ALL_PROXY: 'http://a:1' }, undefined],
  [{ HTTPS_PROXY: 'a:1', no_proxy: 'example.com' }, undefined],
  [{ HTTPS_PROXY: 'a:1', NO_PROXY: 'other', no_proxy: 'example.com' }, 'http://a:1/'],
] as const)('under %j an https server is reached through %s', ([env, proxy]) => {
  expect(via('https://example.com', env)).toBe(proxy);
});

test('an http server has a variable of its own', () => {
  expect(via('http://example.com', { HTTPS_PROXY: 'a:1' })).toBeUndefined();
  expect(via('http://example.com', { http_proxy: 'b:1' })).toBe('http://b:1/');
});

test.for([
  ['', 'localhost', true],
  ['', '127.8.0.1:6443', true],
  ['', '[::1]', true],
  ['', '[::ffff:127.0.0.1]', true],
  ['', 'app.localhost', false],
  ['*', '10.0.0.1', true],
  ['a, * ,b', 'example.com', true],
  ['example.com', 'example.com', true],
  ['EXAMPLE.com', 'api.eu.example.com', true],
  ['example.com', 'badexample.com', false],
  ['.example.com', 'example.com', false],
  ['.example.com', 'api.example.com', true],
  ['*.example.com', 'example.com', false],
  ['*.example.com', 'api.example.com', true],
  ['*example.com', 'api.example.com', false],
  ['example.com:443', 'example.com', true],
  ['example.com:443', 'example.com:6443', false],
  ['https://example.com', 'example.com', false],
  ['bücher.example', 'api.xn--bcher-kva.example', true],
  [' a.test , example.com,', 'example.com', true],
  ['a.test example.com', 'example.com', false],
  [',.,:443', 'example.com', false],
  ['10.0.0.1', '10.0.0.1:6443', true],
  ['10.0.0.1:443', '10.0.0.1:6443', false],
  ['.0.0.1', '10.0.0.1', false],
  ['10.96.0.0/12', '10.111.0.1', true],
  ['10.96.0.0/12', '10.112.0.1', false],
  ['10.0.0.7/8', '10.1.1.1', true],
  ['10.0.0.0/33', '10.0.0.0', false],
  ['10.0.0.0/8', 'example.com', false],
  ['::/0', '10.0.0.1', false],
  ['fd00::/8', '[fd12::1]:6443', true],
  ['FD00:0::1', '[fd00::1]', true],
  ['[fd00::1]:6443', '[fd00::1]:6443', true],
  ['[fd00::1]:6443', '[fd00::1]', false],
] as const)('NO_PROXY=%j leaves %s alone: %s', ([NO_PROXY, server, isDirect]) => {
  expect(via(`https://${server}`, { HTTPS_PROXY: 'a:1', NO_PROXY }) === undefined).toBe(isDirect);
});

test.for(['ftp://me:secret@a', 'http://me:secret@a:port', 'http://me:secret%@a', 'http://'])(
  'the proxy %s is refused, and not shown',
  (https_proxy) => {
    expect(() => via('https://example.com', { https_proxy })).toThrow(
      /^https_proxy is not an http, https or socks5 URL$/,
    );
  },
);
