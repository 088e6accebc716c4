/** What scan's page adds to the status page's. */
export const SCAN_STYLE = `
.timeline {
  margin-top: 1rem; padding: .625rem 1rem; border: 1px solid var(--line); border-radius: .625rem;
  background: var(--card);
}
.timeline ol { padding: 0 }
.timeline li {
  display: grid; grid-template-columns: minmax(0, 23rem) minmax(0, 1fr) 5.5rem; gap: 0 1rem; align-items: center;
}
.timeline span { overflow: hidden; text-overflow: ellipsis; white-space: nowrap }
.timeline small { display: inline }
.timeline b { font-size: .75rem; text-align: right }
.timeline li:first-child, figcaption { color: var(--soft); font-size: .75rem }
.timeline svg { height: 1.5rem; margin: 0; border-radius: 0; background: none; overflow: visible }
.timeline text { fill: var(--soft); text-anchor: middle }
.timeline line { stroke: var(--line) }
.timeline rect { fill: color-mix(in srgb, var(--amber) 14%, transparent) }
.timeline circle { fill: var(--tone); stroke: var(--tone); stroke-width: 2 }
.timeline .blind { fill: var(--card) }
figcaption { margin-top: .375rem }

.owner p + p, .impact { margin-top: .375rem }
.impact b, em {
  padding: 0 .35rem; border: 1px solid var(--line); border-radius: .25rem;
  font-size: .75rem; font-style: normal; white-space: nowrap;
}
em { border: 1px dashed var(--soft); color: var(--soft) }

@media (min-width: 62.01rem) {
  tr { grid-template-columns: 6.75rem minmax(0, 1.3fr) 12.5rem minmax(0, 1.7fr) minmax(0, 2.6fr) }
}
@media (max-width: 62rem) {
  .owner { grid-column: 1 / -1; order: 1 }
  .timeline li { grid-template-columns: minmax(0, 1fr) auto }
  .timeline svg { grid-area: 2 / 1 / 3 / 3; height: 1.125rem }
}
`;
