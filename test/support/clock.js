// Preloaded into the CLI. `passed` moves its clock and the cluster's, and `skew` its own alone.
// `stopped` is a time at which both stand still, and `leap` is added to `passed` at each SIGUSR2.
const query = [...new URL(import.meta.url).searchParams].map(([name, text]) => [
  name,
  Number(text),
]);
export const clock = { passed: 0, skew: 0, stopped: 0, ...Object.fromEntries(query) };
if (clock.leap) process.on('SIGUSR2', () => (clock.passed += clock.leap));

/** The form of a `Date` header, which is how the cluster tells its time. */
const HTTP_DATE = /^\w{3}, \d\d \w{3} \d{4} [\d:]{8} GMT$/;

const { now, parse } = Date;
Date.now = () => clock.stopped || now() + clock.passed + clock.skew;
Date.parse = (text) =>
  HTTP_DATE.test(text) ? clock.stopped || parse(text) + clock.passed : parse(text);
