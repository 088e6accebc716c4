// Runs in the sandbox, and passes connections on. Each address is the path of a socket, or HOST:PORT.
import { connect, createServer } from 'node:net';
import { pipeline } from 'node:stream';

const [from, to] = process.argv.slice(2).map((address) => {
  const [host, port] = address.split(':');
  return address.startsWith('/') ? { path: address } : { host, port: Number(port) };
});
createServer({ noDelay: true }, (client) => {
  pipeline(client, connect({ ...to, noDelay: true }), client, () => undefined);
}).listen(from);
