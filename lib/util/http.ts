import {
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
  readonly signal: AbortSignal;
}

export interface Answer {
  readonly status: number;
  readonly headers: IncomingHttpHeaders;
  readonly body: Buffer;
}

/** One request. It follows no redirect, and no error holds the URL, which may be a credential. */
export async function call(url: URL, { headers, body, ca, signal }: Outbound): Promise<Answer> {
  const request = url.protocol === 'https:' ? https : http;
  const method = body === undefined ? 'GET' : 'POST';
  try {
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      // Stated, so that NODE_TLS_REJECT_UNAUTHORIZED cannot switch it off.
      const options = { method, headers, ca, signal, rejectUnauthorized: true };
      request(url, { ...options, agent: new EnvironmentAgent() }, resolve)
        .on('error', reject)
        .end(body);
    });
    const stream: AsyncIterable<Buffer> = response;
    const chunks: Buffer[] = [];
    let size = 0;
    for await (const chunk of stream) {
      size += chunk.length;
      if (size > MAX_REPLY_BYTES) break;
      chunks.push(chunk);
    }
    return {
      status: response.statusCode ?? 0,
      headers: response.headers,
      body: Buffer.concat(chunks),
    };
  } catch (error) {
    if (error instanceof ProxyError) throw error;
    const cause = signal.aborted ? 'no answer in time' : (systemCode(error) ?? 'no answer');
    throw new Error(`${url.host}: ${cause}`, { cause: error });
  }
}
