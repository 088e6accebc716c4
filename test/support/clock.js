// Preloaded into the CLI. `passed` moves its clock and the cluster's, and `skew` its own alone.
import { subscribe } from 'node:diagnostics_channel';

const { searchParams } = new URL(import.meta.url);
const [passed, skew] = ['passed', 'skew'].map((name) => Number(searchParams.get(name)));

const { now } = Date;
Date.now = () => now() + passed + skew;

subscribe('http.client.response.finish', ({ response: { headers } }) => {
  if (headers.date) headers.date = new Date(Date.parse(headers.date) + passed).toUTCString();
});
