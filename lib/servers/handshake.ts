import type { X509Certificate } from 'node:crypto';
import { isIP } from 'node:net';
import type { Duplex } from 'node:stream';
import { connect, createSecureContext, type DetailedPeerCertificate } from 'node:tls';
import type { Bundle } from '../pki/bundle.js';
import { readChain } from '../pki/certificate.js';
import { toPem } from '../pki/pem.js';
import { once } from '../util/memo.js';
import { SECOND } from '../util/time.js';

/** lib/pki judges the chain, by the API server's rules. No root of this machine may join it. */
const withoutRoots = once(() => createSecureContext({ ca: [] }));

/**
 * The chain that a server presents for `name`, leaf first, or nothing if Go could not read the leaf.
 * Sends only the handshake, and destroys `stream` whatever happens.
 *
 * Node gives one path through what was sent. A cross-signed CA may offer another, and Go fails on a
 * certificate beside the path that it cannot read. Node's call for the whole list leaks that list,
 * so it is not made for a path that `isEnough`.
 */
export async function servedChain(
  stream: Duplex,
  name: string,
  timeout: number,
  isEnough?: (path: Bundle) => boolean,
): Promise<Bundle> {
  if (stream.errored) throw stream.errored;
  const socket = connect({
    socket: stream,
    servername: isIP(name) ? undefined : name,
    rejectUnauthorized: false,
    secureContext: withoutRoots(),
  });
  let timer: NodeJS.Timeout | undefined;
  try {
    await new Promise((resolve, reject) => {
      timer = setTimeout(
        () => reject(new Error(`no handshake within ${timeout / SECOND}s`)),
        timeout,
      );
      stream.on('error', reject);
      socket.on('secureConnect', resolve).on('error', reject);
      // Under TLS 1.2 a server may go on to demand a certificate of us, but has shown its own by now.
      socket.on('keylog', (line) => line.includes('CLIENT_RANDOM') && resolve(undefined));
      socket.on('close', () => reject(new Error('the connection closed before the handshake')));
    });
    const path = isEnough && chainIn(links(socket.getPeerCertificate(true)));
    return path && isEnough(path) ? path : chainIn(allOf(socket.getPeerX509Certificate()));
  } finally {
    clearTimeout(timer);
    socket.destroy();
    stream.destroy();
  }
}

/** Node makes a root its own issuer, and leaves out an issuer that was not sent. */
function links(leaf: Partial<DetailedPeerCertificate>): Buffer[] {
  const seen = new Set<Buffer>();
  let link: Partial<DetailedPeerCertificate> | undefined = leaf;
  for (; link?.raw && !seen.has(link.raw); link = link.issuerCertificate) seen.add(link.raw);
  return [...seen];
}

function allOf(first: X509Certificate | undefined): Buffer[] {
  const sent: Buffer[] = [];
  for (let next = first; next; next = next.issuerCertificate) sent.push(next.raw);
  return sent;
}

function chainIn(sent: readonly Buffer[]): Bundle {
  return readChain(sent.map((der) => toPem('CERTIFICATE', der)).join(''));
}
