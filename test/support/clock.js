// Preloaded into the CLI. `passed` moves its clock and the cluster's, and `skew` its own alone.
const { searchParams } = new URL(import.meta.url);
const [passed, skew] = ['passed', 'skew'].map((name) => Number(searchParams.get(name)));

/** The form of a `Date` header, which is how the cluster tells its time. */
const HTTP_DATE = /^\w{3}, \d\d \w{3} \d{4} [\d:]{8} GMT$/;

const { now, parse } = Date;
Date.now = () => now() + passed + skew;
Date.parse = (text) => parse(text) + (HTTP_DATE.test(text) ? passed : 0);
