// Preloaded into the CLI. `passed` moves its clock and the cluster's, and `skew` its own alone.
// `stopped` is a time at which both stand still.
const { searchParams } = new URL(import.meta.url);
const [passed, skew, stopped] = ['passed', 'skew', 'stopped'].map((name) =>
  Number(searchParams.get(name)),
);

/** The form of a `Date` header, which is how the cluster tells its time. */
const HTTP_DATE = /^\w{3}, \d\d \w{3} \d{4} [\d:]{8} GMT$/;

const { now, parse } = Date;
Date.now = () => stopped || now() + passed + skew;
Date.parse = (text) => (HTTP_DATE.test(text) ? stopped || parse(text) + passed : parse(text));
