import type { Credentials } from '../auth/credentials.js';
import type { TlsMaterial } from './agent.js';
import { createRoute, type Route } from './route.js';

/** The sockets to one cluster. Any number of connections may share them. */
export interface Sockets {
  routeFor(credentials: Credentials, material: TlsMaterial, timeout: number): Promise<Route>;
  close(): void;
}

interface Entry {
  readonly material: TlsMaterial;
  readonly made: Promise<Route>;
  route?: Route;
}

/**
 * A socket keeps the certificates that it was opened with. When a file or a plugin gives new ones,
 * new requests take a new route, and the old one stays for what is under way.
 */
export function createSockets(): Sockets {
  const entries = new Set<Entry>();

  function add(credentials: Credentials, material: TlsMaterial, timeout: number): Entry {
    for (const old of entries) {
      if (!old.route || old.route.isInUse()) continue;
      old.route.close();
      entries.delete(old);
    }
    const entry: Entry = {
      material,
      made: createRoute(credentials, material, timeout).then((route) => (entry.route = route)),
    };
    entries.add(entry);
    entry.made.catch(() => entries.delete(entry));
    return entry;
  }

  return {
    routeFor(credentials, material, timeout) {
      const known = [...entries].find(
        ({ material: { ca, cert, key } }) =>
          ca === material.ca && cert === material.cert && key === material.key,
      );
      return (known ?? add(credentials, material, timeout)).made;
    },
    close() {
      // One that is still being made has no socket, and whoever asked for it has been stopped.
      for (const { route } of entries) route?.close();
    },
  };
}
