/** The class of an element, and the text of each of its children. */
export type Block = readonly [kind: string, ...cells: string[]];

interface Item extends Readonly<Record<'row' | 'state' | 'cluster' | 'name', string>> {
  readonly expiry?: number | undefined;
  /** These three are places in `blocks`. */
  readonly words: number;
  readonly summary: readonly number[];
  readonly detail: readonly number[];
}

export interface PageData {
  readonly clusters: readonly string[];
  readonly blocks: readonly Block[];
  /** A regular expression for what an API server's error names. */
  readonly inError: string;
  readonly results: readonly Item[];
}

/** The page gets its source text, so it must use nothing from outside itself. */
export function runPage(): void {
  const [BATCH, REFRESH, OLD] = [50, 15_000, 600_000];
  const { compare } = new Intl.Collator('en', { numeric: true });
  function find(query: string, root = document): HTMLElement & { value?: string } {
    const found = root.querySelector<HTMLElement>(query);
    if (found) return found;
    throw new Error(`no ${query}`);
  }
  function make(tag: string, properties: object, ...parts: (Node | string)[]): HTMLElement {
    const element = Object.assign(document.createElement(tag), properties);
    element.append(...parts);
    return element;
  }
  const [form, search, picker] = [find('form'), find('[name=q]'), find('[name=cluster]')];
  const [rows, more, stale] = [find('#rows'), find('#more'), find('#stale')];
  const read: (text: string) => PageData = JSON.parse;
  let data = read(find('#data').textContent);
  let limit = BATCH;
  const isLive = 'live' in document.body.dataset;

  const address = (): URLSearchParams => new URLSearchParams(location.hash.slice(1));
  function save(state: string[][]): void {
    history.replaceState(null, '', `#${new URLSearchParams(state).toString()}`);
    show();
  }

  function blockAt(place: number, id = ''): HTMLElement {
    const [className, ...cells] = data.blocks[place] ?? [''];
    if (className !== 'command')
      return make('div', { className }, ...cells.map((cell) => make('span', {}, cell)));
    const [text, button] = [make('pre', {}, ...cells), make('button', { id }, 'Copy')];
    button.onclick = () => {
      getSelection()?.selectAllChildren(text);
      // eslint-disable-next-line @typescript-eslint/no-deprecated -- navigator.clipboard needs HTTPS.
      if (!document.execCommand('copy')) return;
      button.textContent = 'Copied';
      getSelection()?.empty();
    };
    return make('div', { className }, text, button);
  }

  /** An open row goes by the result that it shows, and so follows that into another state. */
  const keyOf = ({ cluster, name }: Item): string => `${cluster} ${name}`;

  function rowOf(items: readonly [Item, ...Item[]], open: readonly string[]): HTMLElement {
    const [{ row: id, state }] = items;
    const chosen = items.find((each) => open.includes(keyOf(each))) ?? items[0];
    const isOpen = open.includes(keyOf(chosen));
    const others = open.filter((key) => key && !items.some((each) => keyOf(each) === key));
    function reopen(key: string): false {
      const kept = [...address()].filter(([name]) => name !== 'open');
      save([...kept, ...[...others, key].map((each) => ['open', each])]);
      return false;
    }
    function label(key: 'name' | 'cluster', most: number): HTMLElement {
      const all = [...new Set(items.map((each) => each[key]))];
      const rest = all.length > most ? ` and ${all.length - most} more` : '';
      return make(most === 1 ? 'b' : 'span', {}, all.slice(0, most).join(', ') + rest);
    }
    const cells = [
      make('span', { className: 'state' }, state),
      make('div', { className: 'what' }, label('name', 1), label('cluster', 2)),
      ...chosen.summary.map((place) => blockAt(place)),
    ];
    const onclick = (): false => reopen(isOpen ? '' : keyOf(chosen));
    const summary = make('summary', { id, onclick }, ...cells);
    if (!isOpen) return make('details', { className: state }, summary);

    const isOneName = items.every(({ name }) => name === chosen.name);
    const options = items.map((each) => {
      const text = isOneName ? each.cluster : `${each.cluster} ${each.name}`;
      return make('option', { text, value: keyOf(each), selected: each === chosen });
    });
    options.sort((a, b) => compare(a.textContent, b.textContent));
    const onchange = ({ target }: { target: HTMLSelectElement }): false => reopen(target.value);
    const member = make('select', { id: `${id}-in`, onchange }, ...options);
    const blocks = chosen.detail.map((place, index) => blockAt(place, `${id}-${index}`));
    const choice = items.length > 1 ? [make('label', {}, 'As it is in ', member)] : [];
    const detail = make('div', { className: 'detail' }, ...choice, ...blocks);
    return make('details', { className: state, open: true }, summary, detail);
  }

  function show(): void {
    const state = address();
    const { q: query = '', cluster = '', sort = '' } = Object.fromEntries(state);
    const terms = (new RegExp(data.inError).exec(query)?.[1] ?? query).toLowerCase().split(/\s+/);
    const matches = data.results.filter((each) => {
      const words = [each.cluster, each.name, each.state, data.blocks[each.words]?.slice(1)]
        .join(' ')
        .toLowerCase();
      return (!cluster || each.cluster === cluster) && terms.every((term) => words.includes(term));
    });
    const states = state.getAll('state');
    const wanted = matches.filter((each) => states.length === 0 || states.includes(each.state));
    if (sort === 'expiry') wanted.sort((a, b) => (a.expiry ?? 8e15) - (b.expiry ?? 8e15));
    if (sort === 'name' || sort === 'cluster') wanted.sort((a, b) => compare(a[sort], b[sort]));
    const groups = new Map<string, [Item, ...Item[]]>();
    for (const result of wanted) {
      const each = sort === 'cluster' ? { ...result, row: result.row + result.cluster } : result;
      if (!groups.get(each.row)?.push(each)) groups.set(each.row, [each]);
    }

    // A lone fault is open at once, with its command in view.
    const all = [...groups.values()];
    const faults = all.length === 1 ? all : all.filter(([first]) => first.state === 'Broken');
    const lone = faults.length === 1 ? faults.map(([first]) => keyOf(first)) : [];
    const open = state.has('open') ? state.getAll('open') : lone;
    const focused = document.activeElement?.id;
    rows.replaceChildren(...all.slice(0, limit).map((items) => rowOf(items, open)));
    if (focused) document.getElementById(focused)?.focus({ preventScroll: true });

    if (search.value !== query) search.value = query;
    const names = [...new Set(['', ...data.clusters, cluster])].sort(compare);
    if (picker.textContent !== `All clusters${names.join('')}`)
      picker.replaceChildren(...names.map((name) => new Option(name || 'All clusters', name)));
    [picker.value, find('[name=sort]').value] = [cluster, sort];
    for (const box of form.querySelectorAll<HTMLInputElement>('[name=state]')) {
      const { length } = matches.filter((each) => each.state === box.value);
      box.checked = states.includes(box.value);
      box.nextSibling?.replaceWith(make('b', {}, String(length)));
      box.parentElement?.toggleAttribute('hidden', length === 0 && !box.checked);
    }
    const isKnown = !cluster || data.clusters.includes(cluster);
    const count = `${wanted.length} of ${data.results.length} results match.`;
    find('output').textContent = isKnown ? count : `There is no cluster named ${cluster}.`;
    more.hidden = all.length <= limit;
  }

  function filtered(): void {
    const fields = [...new FormData(document.forms[0])].flatMap(([key, value]) =>
      typeof value === 'string' && value ? [[key, value]] : [],
    );
    limit = BATCH;
    save(fields);
    scrollTo(0, Math.min(scrollY, find('main').offsetTop));
  }

  async function refresh(): Promise<void> {
    const signal = AbortSignal.timeout(REFRESH);
    const reply = await fetch(location.origin + location.pathname, { signal });
    const page = new DOMParser().parseFromString(await reply.text(), 'text/html');
    data = read(find('#data', page).textContent);
    document.title = page.title;
    find('header').replaceWith(find('header', page));
    show();
  }

  async function tick(): Promise<void> {
    const time = find('time').textContent;
    // New rows would close a list that is dropped down, and clear what is selected.
    const isInUse = rows.querySelector(':is(select:open)') ?? getSelection()?.isCollapsed === false;
    const [outcome] = await Promise.allSettled(isLive && !isInUse ? [refresh()] : []);
    const why = isInUse ? 'waits while you select' : 'gets no answer from certrotor';
    stale.hidden = isLive ? outcome?.status === 'fulfilled' : Date.now() - Date.parse(time) < OLD;
    stale.textContent = `This page ${isLive ? why : 'does not refresh'}, and is as of ${time}.`;
    setTimeout(() => void tick(), REFRESH);
  }

  Object.assign(form, { oninput: filtered, onsubmit: () => false, hidden: false });
  more.onclick = () => {
    const next = limit;
    limit += BATCH;
    show();
    rows.children[next]?.querySelector('summary')?.focus();
  };
  onhashchange = show;
  onkeydown = ({ key, target }) => {
    if (key === 'Escape') save([]);
    if (key !== '/' || target === search) return true;
    search.focus();
    return false;
  };
  show();
  setTimeout(() => void tick(), isLive ? REFRESH : 0);
}
