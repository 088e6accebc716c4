/** Rows are grids, so that a narrow window can fold each into a card. */
export const STYLE = `
:root {
  color-scheme: light dark;
  --page: light-dark(#f6f7f9, #0e1116); --card: light-dark(#fff, #161a21); --line: light-dark(#d9dde4, #2f3641);
  --text: light-dark(#191d24, #e7eaef); --soft: light-dark(#59626f, #9ba5b3); --blue: light-dark(#0b62c4, #74b4ff);
  --mono: .8125rem/1.5 ui-monospace, Menlo, Consolas, monospace;
}
.Broken, #stale { --tone: light-dark(#c01f2f, #ff858b) } .Unreachable { --tone: light-dark(#8238b8, #d0a2f7) }
.Due { --tone: light-dark(#8f5b00, #e9b44c) } .Rotating { --tone: var(--blue) } .Unknown { --tone: var(--text) }
.Skipped { --tone: var(--soft) } .Healthy { --tone: light-dark(#17753f, #5fcb8a) }
* { box-sizing: border-box; margin: 0; min-width: 0 }
[hidden], form[hidden] + .columns { display: none !important }
html { scroll-padding-top: 4.5rem }
:focus-visible, form label:has(:focus-visible) { outline: 2px solid var(--blue); outline-offset: -2px }
body { max-width: 92rem; margin: auto; padding: .75rem clamp(.625rem, 2vw, 2rem) 3rem; background: var(--page); color: var(--text); overflow-wrap: anywhere; font: .875rem/1.4 system-ui, sans-serif }
h1 { margin: .375rem 0; font-size: clamp(1.25rem, 3vw, 1.75rem); line-height: 1.2 }
b { font-weight: 600 }
#stale { position: fixed; inset: auto 0 0; z-index: 2; padding: .5rem .75rem; background: var(--tone); color: var(--card) }
.brand { display: flex; flex-wrap: wrap; justify-content: space-between; font-size: .75rem }
.brand span, .columns, .end, .what span, .ends span + span, .hop span:nth-child(2) { color: var(--soft) }
form { display: flex; flex-wrap: wrap; gap: .375rem; position: sticky; top: 0; z-index: 1; padding: .625rem 0; background: var(--page) }
form label, button, select, [name=q] { max-width: 100%; padding: .3rem .6rem; border: 1px solid var(--line); border-radius: .5rem; background: var(--card); color: inherit; font: inherit }
form label, button, summary { cursor: pointer }
form label input { position: absolute; opacity: 0 }
form label b { color: var(--tone) }
form label:has(:checked), form label:has(:checked) b { background: var(--tone); color: var(--card) }
[name=q] { flex: 1 1 14rem } [name=cluster] { max-width: 12rem }
.columns, summary { display: grid; align-items: start; gap: .125rem 1rem; padding: .5rem .75rem; grid-template-columns: 7rem 1.8fr 2fr 2fr .9fr 8.25rem }
.columns { padding: 0 .75rem .25rem 1rem; font-size: .75rem }
details { margin-bottom: .25rem; border: 1px solid var(--line); border-left: 4px solid var(--tone); border-radius: .5rem; background: var(--card) }
.state { color: var(--tone); font-weight: 600; white-space: nowrap }
.state::before { content: '▸ ' / '' } [open] .state::before { content: '▾ ' / '' }
.what > *, .ends > * { display: block }
.says, .stops { display: -webkit-box; -webkit-box-orient: vertical; -webkit-line-clamp: 3; overflow: hidden }
.Healthy .stops { -webkit-line-clamp: 2; color: var(--soft) }
[open] .stops { display: block } [open] .says span + span { display: none }
.says span:first-child { display: block; font-weight: 600 }
.stops span:first-child { display: inline-block; margin-right: .3rem } .stops ::first-letter { text-transform: uppercase }
.Broken .stops span:first-child { font-weight: 600 }
.detail { display: grid; gap: .25rem; padding: .625rem .75rem; border-top: 1px solid var(--line) }
.title { margin-top: .375rem; font-weight: 600 }
.command { display: flex; align-items: start; gap: .5rem; padding: .375rem .5rem; border-radius: .375rem; background: var(--page) }
.command button { flex: none }
pre { flex: 1; align-self: center; font: var(--mono); white-space: pre-wrap }
.hop { display: grid; grid-template-columns: 5rem 5rem 1.2fr 1fr; gap: 0 .75rem; padding: 0 .375rem; border-radius: .25rem }
.hop span:first-child { color: var(--tone); font-weight: 600 }
.first { padding-block: .25rem; background: color-mix(in srgb, var(--tone) 14%, transparent) }
.end { padding: 1rem; text-align: center }
@media (max-width: 62rem) {
  form { position: static } [name=q] { flex-basis: 100% } form select { flex: 1; max-width: none }
  .columns, summary > :empty, .hop > :empty { display: none }
  summary { grid-template-columns: 1fr auto }
  .state { grid-area: 1 / 2; text-align: right } .what { grid-area: 1 / 1 } .says, .stops { grid-column: 1 / -1 }
  .owner::before { content: 'Owner: ' } .ends::before { content: 'Expiry: ' } .ends > * { display: inline } .ends span + span { display: none }
  .hop { grid-template-columns: 5rem 1fr } .hop span:nth-child(n + 3) { grid-column: 1 / -1; padding-left: .75rem }
}
`;
