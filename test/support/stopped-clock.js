// Preloaded into the CLI. Its clock and the cluster's both stand still at `at`.
const at = Number(new URL(import.meta.url).searchParams.get('at'));

const { parse } = Date;
Date.now = () => at;
Date.parse = (text) => (/^\w{3}, .* GMT$/.test(text) ? at : parse(text));
