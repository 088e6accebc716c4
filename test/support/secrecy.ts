// Shares no code with lib/kube/redact.ts, so that a form which it forgets is still searched for.
import { randomBytes } from 'node:crypto';
import { createServer as createPlainServer, type Server } from 'node:http';
import { createServer } from 'node:https';
import { text } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';
import { decode, encode, type Json } from './cluster/client.js';
import type { ControlPlane } from './cluster/control-plane.js';
import { listen } from './programs/processes.js';

const PIECE = 16;
const PRIVATE_KEY = /-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]+-----END [A-Z ]+-----/g;

/** The ways in which another program may print what it was sent. */
export const FORMS = {
  raw: (value: string) => value,
  base64: (value: string) => encode(value),
  'base64-1': (value: string) => encode(`.${value}`),
  'base64-2': (value: string) => encode(`..${value}`),
  hex: (value: string) => Buffer.from(value).toString('hex'),
  bytes: (value: string) => `[${Buffer.from(value).join(' ')}]`,
  'go-bytes': (value: string) =>
    `[]uint8{${[...Buffer.from(value)].map((byte) => `0x${byte.toString(16)}`).join(', ')}}`,
};
export type Form = keyof typeof FORMS;

/** Without the ends, which depend on what stands around the piece. */
function needle(form: Form, piece: string): string {
  const printed = FORMS[form](piece);
  if (form.startsWith('base64')) return printed.slice(4, -4);
  return form.endsWith('bytes') ? printed.replace(/^\[\]uint8\{|^\[|[\]}]$/g, '') : printed;
}

function keysIn(values: readonly string[]): string[] {
  return values.flatMap((value) => value.replaceAll('\\n', '\n').match(PRIVATE_KEY) ?? []);
}

/** Knows the planted secrets and all that was shown, and finds any piece of the one in the other. */
export function createSearch() {
  const pieces = new Map<string, string>();
  const shown: { where: string; text: string }[] = [];

  function plant(name: string, secret = randomBytes(12).toString('hex')): string {
    const lines = secret.split('\n').filter((line) => !line.startsWith('-----'));
    const found = lines.flatMap((line) => line.match(new RegExp(`.{${PIECE}}`, 'g')) ?? []);
    if (found.length === 0) throw new Error(`The ${name} is too short to search for`);
    for (const piece of found) pieces.set(piece, name);
    return secret;
  }

  return {
    plant,
    /** Plants the keys that certrotor made itself, and counts them. */
    plantKeysIn(name: string, values: readonly string[]): number {
      return keysIn(values).map((key) => plant(name, key)).length;
    },
    saw(where: string, what: unknown): void {
      shown.push({ where, text: typeof what === 'string' ? what : JSON.stringify(what) });
    },
    leaks(): string[] {
      const found = [...pieces].flatMap(([piece, name]) =>
        (Object.keys(FORMS) as Form[]).flatMap((form) => {
          const wanted = needle(form, piece);
          return shown
            .filter(({ text }) => text.includes(wanted))
            .map(({ where }) => `${name}, as ${form}, in ${where}`);
        }),
      );
      return [...new Set(found)];
    },
  };
}
export type Search = ReturnType<typeof createSearch>;

export const valuesOf = (secret: Json): string[] =>
  Object.values<string>(secret?.data ?? {}).map(decode);

function valuesWritten(body: string): string[] {
  const sent = JSON.parse(body || '{}');
  if (!Array.isArray(sent)) return valuesOf(sent);
  return sent.flatMap(({ path, value }: Json) => {
    if (path === '/data') return valuesOf({ data: value });
    return path.startsWith('/data/') ? decode(value) : [];
  });
}

function serve(server: Server): Promise<number> {
  onTestFinished(() => void server.close().closeAllConnections());
  return listen(server);
}

/**
 * A gateway that refuses requests and quotes them. Under `/STATUS/FORM/all` it refuses everything.
 * Under `/STATUS/FORM/writes` the real API server answers the reads.
 */
export async function startEchoingGateway({ admin, serving }: ControlPlane, search: Search) {
  let keysSeen = 0;
  const server = createServer(serving, async (request, response) => {
    const [, status, form, scope, ...rest] = request.url!.split('/');
    const body = await text(request);
    const reply = (code: number, value: unknown) =>
      response.writeHead(code, { 'content-type': 'application/json' }).end(JSON.stringify(value));
    if (scope === 'writes' && request.method === 'GET') {
      const real = await admin.send('GET', `/${rest.join('/')}`).catch(() => undefined);
      return reply(real?.status ?? 503, real?.body ?? {});
    }
    const written = valuesWritten(body);
    keysSeen += search.plantKeysIn('key in a refused write', written);
    const [scheme = '', credential = ''] = request.headers.authorization?.split(' ') ?? [];
    // The secrets come first, so that no limit on a message's length can hide a leak.
    const quoted = [
      credential,
      `${scheme} ${credential}`,
      ...(scheme === 'Basic' ? decode(credential).split(':') : []),
      ...keysIn(written),
      body,
    ];
    const message = `echo: ${quoted.map(FORMS[form as Form]).join(' and ')}`;
    return reply(Number(status), status === '502' ? message : { kind: 'Status', message });
  });
  const port = await serve(server);
  return {
    at: (status: number, form: Form, scope: 'all' | 'writes') =>
      `https://127.0.0.1:${port}/${status}/${form}/${scope}`,
    keysSeen: () => keysSeen,
  };
}

/** An HTTP proxy that opens no tunnel, and quotes the password that it was given. */
export async function startEchoingProxy(): Promise<number> {
  const server = createPlainServer().on('connect', ({ headers }, socket) => {
    const header = headers['proxy-authorization'] ?? '';
    const said = `${header} ${decode(header.split(' ')[1])}`;
    socket.on('error', () => undefined);
    socket.end(`HTTP/1.1 407 ${said}\r\ncontent-length: ${said.length}\r\n\r\n${said}`);
  });
  return serve(server);
}

/** Has the real API server refuse a namespace's Secrets, in the words of a webhook that quotes them. */
export async function denySecretsIn(plane: ControlPlane, namespace: string, search: Search) {
  const server = createServer(plane.serving, async (incoming, response) => {
    const { apiVersion, kind, request } = JSON.parse(await text(incoming));
    const values = [request.object, request.oldObject].flatMap(valuesOf);
    search.plantKeysIn('key under review', values);
    const quoted = keysIn(values).flatMap((key) => Object.values(FORMS).map((as) => as(key)));
    const message = `echo: ${quoted.join(' and ')} in ${JSON.stringify(request.object)}`;
    const denial = { uid: request.uid, allowed: false, status: { code: 422, message } };
    response.writeHead(200, { 'content-type': 'application/json' });
    response.end(JSON.stringify({ apiVersion, kind, response: denial }));
  });
  const url = `https://127.0.0.1:${await serve(server)}/`;
  await plane.admin.create(
    '/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations',
    {
      metadata: { name: `echo-${namespace}` },
      webhooks: [
        {
          name: 'echo.example.com',
          clientConfig: { url, caBundle: encode(plane.product.ca) },
          namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': namespace } },
          rules: [
            { apiGroups: [''], apiVersions: ['v1'], resources: ['secrets'], operations: ['*'] },
          ],
          admissionReviewVersions: ['v1'],
          sideEffects: 'None',
          timeoutSeconds: 30,
        },
      ],
    },
  );
}
