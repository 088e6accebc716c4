/**
 * The filter. It is kept in the address's fragment, so that a reload or a link restores it.
 * Matches are shown a batch at a time: with content-visibility on thousands of rows instead, one
 * press of Tab freezes Chromium.
 */
export const SCRIPT = `
const filter = document.getElementById('filter');
if (filter) {
  const input = filter.querySelector('input');
  const buttons = [...filter.querySelectorAll('button')];
  const rows = [...document.querySelectorAll('tbody tr')].map((row) => ({ row, ...row.dataset }));
  const isPressed = (button) => button.getAttribute('aria-pressed') === 'true';
  const chosen = () => buttons.filter(isPressed).map((button) => button.dataset.state);

  const more = document.getElementById('more');
  const BATCH = 250;
  let limit;

  function show(most = BATCH) {
    limit = most;
    const terms = input.value.toLowerCase().split(/\\s+/);
    const states = chosen();
    let matches = 0;
    for (const { row, state, words } of rows) {
      const wanted =
        (states.length === 0 || states.includes(state)) && terms.every((term) => words.includes(term));
      if (wanted) matches++;
      const hidden = !wanted || matches > limit;
      if (row.hidden !== hidden) row.hidden = hidden;
    }
    filter.querySelector('output').value =
      matches.toLocaleString('en') + ' of ' + rows.length.toLocaleString('en');
    document.getElementById('none').hidden = matches > 0;
    more.hidden = matches <= limit;
    more.textContent = 'Show more (' + (matches - limit).toLocaleString('en') + ' left)';
  }

  function restore(fragment) {
    const saved = new URLSearchParams(fragment);
    input.value = saved.get('q') ?? '';
    for (const button of buttons)
      button.setAttribute('aria-pressed', saved.getAll('state').includes(button.dataset.state));
    show();
  }

  function changed() {
    show();
    const saved = new URLSearchParams(chosen().map((state) => ['state', state]));
    if (input.value) saved.set('q', input.value);
    history.replaceState(null, '', '#' + saved);
  }

  more.addEventListener('click', () => show(limit + BATCH));
  input.addEventListener('input', changed);
  for (const button of buttons)
    button.addEventListener('click', () => {
      button.setAttribute('aria-pressed', !isPressed(button));
      changed();
    });
  addEventListener('keydown', (event) => {
    if (event.key === '/' && event.target !== input) {
      event.preventDefault();
      input.focus();
    } else if (event.key === 'Escape') {
      restore('');
      changed();
    }
  });
  addEventListener('hashchange', () => restore(location.hash.slice(1)));
  restore(location.hash.slice(1));
  filter.hidden = false;
}
`;
