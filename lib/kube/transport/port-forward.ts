import type { IncomingMessage } from 'node:http';
import { Duplex } from 'node:stream';
import type { WebSocket } from 'ws';
import { SECOND } from '../../util/time.js';
import { KubeError } from '../errors.js';
import { redact } from '../redact.js';
import type { Abortable, exchange, Reply } from './exchange.js';

/** Each message starts with its channel, and each channel with two bytes that repeat the port. */
const PROTOCOL = 'v4.channel.k8s.io';
const DATA = 0;
const PORT_BYTES = 2;
const MAX_MESSAGE_BYTES = 1024 * 1024;
const MAX_LIFE = 10 * SECOND;

/**
 * A stream to a port of a pod, for one short exchange: it fails once the request's time is up.
 * `send` makes the request, with the given transport in place of plain HTTP. client-node's own
 * PortForward takes no deadline, and would log in by itself.
 */
export async function openTunnel(
  send: (transport: typeof exchange) => Promise<unknown>,
): Promise<Duplex> {
  const { WebSocket } = await import('ws');
  let tunnel: Duplex | undefined;

  await send(
    ({ url, agent }, { path, headers }, { timeout, inFlight }) =>
      new Promise((resolve, reject) => {
        const socket = new WebSocket(url.origin + path, PROTOCOL, {
          agent,
          perMessageDeflate: false,
          maxPayload: MAX_MESSAGE_BYTES,
          finishRequest(request) {
            for (const [name, value] of Object.entries(headers))
              if (value !== undefined) request.setHeader(name, value);
            request.setHeader('accept-encoding', 'identity').end();
          },
        });
        const stream = streamOver(socket);
        const abort = (reason: KubeError): void => {
          reject(reason);
          stream.destroy(reason);
        };
        const life = Math.min(timeout, MAX_LIFE);
        const timer = setTimeout(
          () => abort(new KubeError('Timeout', `no answer within ${life / SECOND}s`)),
          life,
        );
        const underWay: Abortable = { abort };
        inFlight.add(underWay);
        stream.on('error', reject).on('close', () => {
          clearTimeout(timer);
          inFlight.delete(underWay);
        });

        socket.on('error', ({ message }) =>
          abort(new KubeError('ConnectionFailed', `the port-forward failed: ${redact(message)}`)),
        );
        socket.on('unexpected-response', (_request, response) => {
          void readRefusal(response).then((reply) => {
            resolve(reply);
            stream.destroy();
          });
        });
        socket.on('open', () => {
          tunnel = stream;
          resolve({ status: 200, body: Buffer.alloc(0) });
        });
      }),
  );
  if (!tunnel)
    throw new KubeError(
      'BadResponse',
      'the reply is no WebSocket: a proxy on the way may not pass upgrades',
    );
  return tunnel;
}

function streamOver(socket: WebSocket): Duplex {
  const stream = new Duplex({
    read: () => undefined,
    write(chunk: Buffer, _encoding, done) {
      // A failed send closes the socket, and by then the kubelet has usually said why.
      socket.send(Buffer.concat([Buffer.of(DATA), chunk]), () => done());
    },
    destroy(error, done) {
      socket.terminate();
      done(error);
    },
  });
  const greeted = new Set<number | undefined>();
  socket.on('message', (message: Buffer) => {
    const [channel] = message;
    const payload = message.subarray(greeted.has(channel) ? 1 : 1 + PORT_BYTES);
    greeted.add(channel);
    if (payload.length === 0) return;
    if (channel === DATA) stream.push(payload);
    else stream.destroy(new KubeError('ConnectionFailed', redact(payload.toString())));
  });
  socket.on('close', () => stream.push(null));
  return stream;
}

/** A body that is cut short still leaves the status to go by. */
function readRefusal(response: IncomingMessage): Promise<Reply> {
  return new Promise((resolve) => {
    let body = Buffer.alloc(0);
    const finish = (): void => resolve({ status: response.statusCode ?? 0, body });
    response.on('end', finish).on('error', finish).on('close', finish);
    response.on('data', (chunk: Buffer) => {
      body = Buffer.concat([body, chunk]);
      if (body.length > MAX_MESSAGE_BYTES) response.destroy();
    });
  });
}
