import {
  type Agent,
  type IncomingHttpHeaders,
  type IncomingMessage,
  type OutgoingHttpHeaders,
  request as http,
} from 'node:http';
import { request as https } from 'node:https';
import { systemCode } from './errors.js';
import { EnvironmentAgent } from './proxy/agent.js';
import { ProxyError } from './proxy/rules.js';

const MAX_REPLY_BYTES = 1024 * 1024;

interface Outbound {
  readonly headers: OutgoingHttpHeaders;
  /** With a body the request is a POST. */
  readonly body?: string;
  /** Replaces the system's CAs, which `fetch` has no way to do. */
  readonly ca?: string;
  /** Omitted only with an agent that has a deadline of its own. */
  readonly signal?: AbortSignal;
  /** Default: through the proxy that the environment names. */
  readonly agent?: Agent;
}

export interface Answer {
  readonly status: number;
  readonly headers: IncomingHttpHeaders;
  /** Empty if it was too large: a part of it must not be taken for the whole. */
  readonly body: Buffer;
  readonly isTooLarge: boolean;
}

/** One request. It follows no redirect, and no error holds the URL, which may be a credential. */
export async function call(url: URL, outbound: Outbound): Promise<Answer> {
  const { headers, body, ca, signal, agent = new EnvironmentAgent() } = outbound;
  const request = url.protocol === 'https:' ? https : http;
  const method = body === undefined ? 'GET' : 'POST';
  try {
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      // Stated, so that NODE_TLS_REJECT_UNAUTHORIZED cannot switch it off.
      const options = { method, headers, ca, signal, agent, rejectUnauthorized: true };
      request(url, options, resolve).on('error', reject).end(body);
    });
    const stream: AsyncIterable<Buffer> = response;
    const chunks: Buffer[] = [];
    let size = 0;
    for await (const chunk of stream) {
      size += chunk.length;
      if (size > MAX_REPLY_BYTES) break;
      chunks.push(chunk);
    }
    const isTooLarge = size > MAX_REPLY_BYTES;
    return {
      status: response.statusCode ?? 0,
      headers: response.headers,
      body: Buffer.concat(isTooLarge ? [] : chunks),
      isTooLarge,
    };
  } catch (error) {
    if (error instanceof ProxyError) throw error;
    const cause = signal?.aborted ? 'no answer in time' : (systemCode(error) ?? 'no answer');
    throw new Error(`${url.host}: ${cause}`, { cause: error });
  }
}
