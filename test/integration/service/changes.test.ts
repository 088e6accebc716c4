import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { API, INJECT, installCrds } from '../../support/cert-manager.js';
import type { AuditedRequest } from '../../support/cluster/audit.js';
import { startControlPlane } from '../../support/cluster/control-plane.js';
import { createCrowd, type Crowd, type Member, MODES } from '../../support/crowd.js';
import { eventually } from '../../support/eventually.js';
import { type Serving, startServe } from '../../support/serve.js';
import { event } from '../../support/events.js';

const plane = await startControlPlane();
const { admin } = plane;
afterAll(() => plane.stop());
await installCrds(plane);

const uris = (requests: AuditedRequest[]) => requests.map(({ uri }) => uri).join('\n');

describe.for(MODES)('under --watch, with certificates from %s', (mode) => {
  let crowd: Crowd;
  let serve: Serving;
  const member = (index: number) => crowd.members[index]!;

  async function states(): Promise<Record<string, string>> {
    const metrics = await (await fetch(`${serve.url}/metrics`)).text();
    const series = metrics.matchAll(
      /^certrotor_state\{.*name="(.*)",state="(\w+)",reason="(\w+)"/gm,
    );
    return Object.fromEntries([...series].map(([, name, ...rest]) => [name, rest.join(' ')]));
  }
  const until = ({ subject }: Member, state: string | undefined) =>
    expect.poll(async () => (await states())[subject], { timeout: 30_000 }).toBe(state);
  const repaired = async (each: Member) => {
    await each.wipe();
    await eventually('the caBundle is back', each.bundle);
  };
  const sweep = () =>
    fetch(serve.url, {
      method: 'POST',
      headers: { 'content-type': 'application/cloudevents+json' },
      body: JSON.stringify(event({ type: 'dev.knative.sources.ping' })),
    });

  beforeAll(async () => {
    crowd = await createCrowd(plane, mode);
    await crowd.growTo(10);
    serve = await startServe(['--watch'], crowd.cli);
    await crowd.requestsFor(() => serve.logged(/^swept/));
    return () => Promise.all([serve.stop(), crowd.stop()]);
  });

  test('a wiped caBundle costs at most 15 requests, none about another server', async () => {
    const before = await member(0).bundle();
    const requests = await crowd.requestsFor(() => repaired(member(0)));
    expect(await member(0).bundle()).toBe(before);
    expect(requests.length, uris(requests)).toBeLessThanOrEqual(15);
    expect(uris(requests)).not.toMatch(/hook-[1-9]|configurations\?|apiservices/);
    expect(serve.logs).toContainEqual(
      expect.objectContaining({ name: member(0).subject, reason: 'TrustRepaired' }),
    );
    expect(Object.values(await states())).toEqual(crowd.members.map(() => 'Healthy Valid'));
  });

  test('each repair is noted, so that a writer who keeps undoing it is found', async () => {
    for (let time = 0; time < 3; time++) await crowd.requestsFor(() => repaired(member(1)), 300);
    await until(member(1), 'Broken Conflict');
  });

  test('a caller that is pointed at another Service takes no CA of the first with it', async () => {
    const [from, to] = [member(2), member(7)];
    const { namespace, name } = to;
    const annotations = mode === 'certManager' ? { [INJECT]: `${namespace}/${name}` } : {};
    await crowd.requestsFor(async () => {
      await admin.patch(from.path, [
        { op: 'add', path: '/metadata/annotations', value: annotations },
        { op: 'add', path: '/webhooks/0/clientConfig', value: { service: { namespace, name } } },
      ]);
      await eventually('it has a caBundle', from.bundle);
    });
    expect(await from.bundle()).toBe(await to.bundle());
    expect((await states())[from.subject]).not.toBe('Healthy Valid');
  });

  test('a sweep finds a pod that has gone, although nothing that is watched has changed', async () => {
    const { namespace, name } = member(8);
    await plane.network.run(namespace, name, 'refuses', { labels: { app: name }, ready: false });
    await sweep();
    expect((await states())[member(8).subject]).not.toMatch(/^Healthy/);
  });

  test('a sweep does not take the word of the watches', async () => {
    const requests = uris(await crowd.requestsFor(sweep));
    expect(requests).toContain('/secrets/hook-9');
    expect(requests).toContain('/validatingwebhookconfigurations?');
  });

  test.runIf(mode !== 'discovery')('a Secret that changes is read, and no other', async () => {
    const { base, name } = member(3);
    const path = `${base}/secrets/${name}`;
    const requests = await crowd.requestsFor(async () => {
      await admin.merge(path, { data: { 'ca.crt': null } });
      await eventually('its CA is back', async () => (await admin.get(path)).data['ca.crt']);
    });
    expect(uris(requests)).not.toMatch(/secrets\/hook-[04-9]/);
  });

  test.runIf(mode === 'certManager')('a Certificate that is deleted gets no repair', async () => {
    const { namespace, name } = member(4);
    await crowd.requestsFor(async () => {
      await admin.send('DELETE', `${API}/namespaces/${namespace}/certificates/${name}`);
      await until(member(4), undefined);
      await member(4).wipe();
    });
    expect(await member(4).bundle()).toBeUndefined();
    expect((await states())[member(3).subject]).toBe('Healthy Valid');
  });

  test.runIf(mode === 'discovery')('a Service that has opted out gets no repair', async () => {
    const { base, name } = member(4);
    await crowd.requestsFor(async () => {
      const annotations = { 'certrotor/ignore': 'true' };
      await admin.merge(`${base}/services/${name}`, { metadata: { annotations } });
      await until(member(4), undefined);
      await member(4).wipe();
    });
    expect(await member(4).bundle()).toBeUndefined();
    expect((await states())[member(3).subject]).toBe('Healthy Valid');
  });
});
