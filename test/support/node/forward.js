// Runs in the sandbox, and passes the connections of a Unix socket to a port there.
import { connect, createServer } from 'node:net';
import { pipeline } from 'node:stream';

const [path, port] = process.argv.slice(2);
createServer((client) => {
  const server = connect({ host: '127.0.0.1', port: Number(port), noDelay: true });
  pipeline(client, server, client, () => undefined);
}).listen(path);
