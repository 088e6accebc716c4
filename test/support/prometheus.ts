import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { TestContext } from 'vitest';
import { stringify } from 'yaml';
import type { Json } from './cluster/client.js';
import { ROOT } from './programs/cache.js';
import { freePort, startDaemon, temporaryFolder, whileRunning } from './programs/processes.js';
import { prometheusBinary, pushgatewayBinary } from './programs/tools.js';

/** How many milliseconds a minute of the rules takes. */
const MINUTE = 250;

type OnFinished = TestContext['onTestFinished'];

/** Every wait: `10m`, `1h`, and `2 * 60` for seconds. A certificate's days stay as they are. */
function spedUp(rules: string): string {
  return rules
    .replace(/\b(\d+)([mh])\b/g, (_, n, unit) => `${n * (unit === 'h' ? 60 : 1) * MINUTE}ms`)
    .replace(/\b(\d+) \* 60\b/g, (_, n) => String((n * MINUTE) / 1000));
}

async function startOnLoopback(program: string, args: string[], onTestFinished: OnFinished) {
  const address = `127.0.0.1:${await freePort()}`;
  const log = join(temporaryFolder(), 'log');
  const daemon = startDaemon(program, [`--web.listen-address=${address}`, ...args], log);
  onTestFinished(() => daemon.stop());
  const url = `http://${address}`;
  await whileRunning(
    [daemon],
    `${program} is ready`,
    async () => (await fetch(`${url}/-/ready`)).ok,
  );
  return url;
}

export async function startPushgateway(onTestFinished: OnFinished): Promise<string> {
  return startOnLoopback(await pushgatewayBinary(), ['--persistence.file='], onTestFinished);
}

interface Scrape {
  /** The name of a file in infra/alerts. */
  readonly rules: string;
  readonly urls: readonly string[];
  readonly token?: string;
}

export type Prometheus = Awaited<ReturnType<typeof startPrometheus>>;

export async function startPrometheus({ rules, urls, token }: Scrape, onTestFinished: OnFinished) {
  const folder = temporaryFolder();
  const shipped = await readFile(join(ROOT, 'infra/alerts', rules), 'utf8');
  await writeFile(join(folder, rules), spedUp(shipped));
  const scrape = {
    job_name: 'certrotor',
    honor_labels: true,
    authorization: token && { credentials: token },
    // As in a Prometheus that labels every target with the cluster it runs in.
    static_configs: [{ targets: urls.map((url) => new URL(url).host), labels: { cluster: 'hub' } }],
  };
  const global = { scrape_interval: `${2 * MINUTE}ms`, evaluation_interval: `${MINUTE}ms` };
  const config = join(folder, 'prometheus.yml');
  await writeFile(config, stringify({ global, rule_files: [rules], scrape_configs: [scrape] }));
  const args = [`--config.file=${config}`, `--storage.tsdb.path=${join(folder, 'data')}`];
  const url = await startOnLoopback(await prometheusBinary(), args, onTestFinished);

  async function get(path: string, query: Record<string, string> = {}): Promise<Json> {
    const reply: Json = await (
      await fetch(`${url}/api/v1/${path}?${new URLSearchParams(query)}`)
    ).json();
    if (reply.status !== 'success') throw new Error(`${reply.error}: ${JSON.stringify(query)}`);
    return reply.data;
  }

  /** Those that are pending too. Rejects unless every rule has been evaluated without an error. */
  async function alerts(): Promise<Json[]> {
    const all = (await get('rules')).groups.flatMap((group: Json) => group.rules);
    if (all.length === 0) throw new Error('No rule is loaded');
    for (const { name, health, lastError } of all)
      if (health !== 'ok') throw new Error(`${name} is ${health}: ${lastError}`);
    return all.flatMap((rule: Json) => rule.alerts ?? []);
  }

  /** Each series as its labels' values, in the order of their names, with its own value. */
  async function query(expr: string): Promise<Record<string, number>> {
    const { result } = await get('query', { query: expr });
    return Object.fromEntries(
      result.map(({ metric, value }: Json) => [Object.values(metric).join(' '), Number(value[1])]),
    );
  }

  /** What each variable and panel of the chart's dashboard gets, with its variables filled in as by Grafana. */
  async function dashboard(cluster?: string): Promise<Record<string, unknown>> {
    const file = join(ROOT, 'infra/helm/certrotor/dashboard.json');
    const { templating, panels } = JSON.parse(await readFile(file, 'utf8'));
    const shown: Record<string, unknown> = {};
    let fill = (expr: string) => expr;
    for (const { type, name, query: source, allValue } of templating.list) {
      if (type !== 'query') continue;
      const [, series, label] = /^label_values\((.+), (\w+)\)$/.exec(source)!;
      shown[name] = await get(`label/${label}/values`, { 'match[]': series! });
      fill = (expr) => expr.replaceAll(`$${name}`, cluster ?? allValue);
    }
    for (const { title, targets } of panels)
      shown[title] = Object.assign(
        {},
        ...(await Promise.all(targets.map(({ expr }: Json) => query(fill(expr))))),
      );
    return shown;
  }

  return { alerts, query, dashboard };
}
