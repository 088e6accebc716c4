// A real tinyproxy. Loopback addresses are never sent to a proxy, so servers go by other names here,
// such as api.example.test. tinyproxy looks up none of them: it hands every request to an upstream
// of ours, which takes any host for 127.0.0.1.
import { readFile, writeFile } from 'node:fs/promises';
import { createServer, request } from 'node:http';
import { connect } from 'node:net';
import { join } from 'node:path';
import { eventually } from './eventually.js';
import { debianProgram } from './programs/debian.js';
import { obtain, onPath } from './programs/obtain.js';
import { freePort, listen, startDaemon } from './programs/processes.js';

/** For the product's environment: it then finds a name under .test by itself, too. */
export const RESOLVING = {
  NODE_OPTIONS: `--import ${new URL('resolver.js', import.meta.url).href}`,
};

interface Options {
  /** The loopback port for a host that is called on 443, such as `sts.us-east-1.amazonaws.com`. */
  readonly ports?: Readonly<Record<string, number>>;
  /** More lines for tinyproxy.conf. */
  readonly settings?: readonly string[];
}

export async function startTinyproxy(folder: string, { ports = {}, settings = [] }: Options = {}) {
  const program = await obtain({ name: 'tinyproxy', advice: 'Put tinyproxy on PATH.' }, [
    () => onPath(['tinyproxy']),
    () => debianProgram('tinyproxy', ['tinyproxy-bin']),
  ]);
  const upstream = createServer((incoming, response) => {
    const { port, pathname, search } = new URL(incoming.url ?? '');
    const { method, headers } = incoming;
    const options = { host: '127.0.0.1', port, path: pathname + search, method, headers };
    const forwarded = request(options, (reply) => {
      reply.pipe(response.writeHead(reply.statusCode ?? 502, reply.headers));
    });
    incoming.pipe(forwarded).on('error', () => response.destroy());
  }).on('connect', ({ url = '' }, socket) => {
    const [, host = '', port] = /^(.*):(\d+)$/.exec(url) ?? [];
    const server = connect(ports[host] ?? Number(port), '127.0.0.1', () => {
      socket.write('HTTP/1.0 200 Connection established\r\n\r\n');
      socket.pipe(server).pipe(socket);
    });
    server.on('error', () => socket.destroy());
    socket.on('error', () => undefined).on('close', () => server.destroy());
  });
  const upstreamPort = await listen(upstream);
  const port = await freePort();
  const [file, log] = [
    join(folder, `tinyproxy-${port}.conf`),
    join(folder, `tinyproxy-${port}.log`),
  ];
  const own = [`Port ${port}`, 'Listen 127.0.0.1', 'Timeout 600', 'LogLevel Info'];
  const lines = [...own, `Upstream http 127.0.0.1:${upstreamPort}`, ...settings];
  await writeFile(file, `${lines.join('\n')}\n`);
  const daemon = startDaemon(program, ['-d', '-c', file], log);
  await eventually('tinyproxy listens', () => /Accepting connections/.test(daemon.output()));

  return {
    url: `http://127.0.0.1:${port}`,
    host: `127.0.0.1:${port}`,
    /** What it was asked so far, such as `CONNECT api.example.test:443`. */
    async requests(): Promise<string[]> {
      const found = (await readFile(log, 'utf8')).matchAll(
        /Request \(file descriptor \d+\): (\S+ \S+)/g,
      );
      return Array.from(found, ([, line = '']) => line);
    },
    async stop(): Promise<void> {
      await daemon.stop();
      upstream.close();
    },
  };
}
