import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { Options } from '../bin/options';
import { npmtailProps } from '../bin/props-from-options';
import { docSections, REGISTRY, ROLES } from './support/files';
import { full, newStack, plain, standIn } from './support/stacks';
import { render } from './support/template';

const sorted = (items: Iterable<string>) => [...new Set(items)].sort();
const quoted = (text: string | undefined, pattern: string) =>
  sorted([...(text ?? '').matchAll(new RegExp(`\`(${pattern})\``, 'g'))].map(([, item = '']) => item));

describe('the runbook', () => {
  test('has an entry for every alarm, and for no other', () => {
    const alarms = [plain(), full(), standIn()].flatMap((template) =>
      [...template.alarms()].map(([fullName, { Properties }]) => {
        const name = fullName.slice(template.discovery().alarmPrefix?.length);
        assert.ok(
          render(Properties.AlarmDescription).includes(`"${name}" in npmtail's docs/runbook.md`),
          name,
        );
        return name;
      }),
    );
    assert.deepEqual(sorted(docSections('runbook.md', '###').keys()), sorted(alarms));
  });

  test('gives in each entry the meaning, the commands to look with, and what to do', () => {
    for (const [name, entry] of docSections('runbook.md', '###')) {
      assert.match(
        entry,
        /\*\*Meaning\.\*\* [^]+```sh\n(npmtail|aws|logs) [^]+```[^]+\*\*What to do\.\*\* /,
        name,
      );
    }
  });

  test('says how to pause, redrive and tune the window', () => {
    const sections = docSections('runbook.md', '##');
    assert.match(sections.get('Pause') ?? '', /paused=/);
    assert.match(sections.get('Redrive') ?? '', /recheck --dead-letters/);
    assert.match(sections.get('Tune the window') ?? '', /LateChangeLag/);
  });
});

describe('the deployment guide', () => {
  test("lists each function's variables, actions and default memory", () => {
    const sections = docSections('deploy.md', '###');
    const shared = sections.get('Every function') ?? '';
    for (const role of ROLES) {
      const templates = [plain(), standIn(), full()].filter((template) =>
        template.functions().some(({ Properties }) => render(Properties.FunctionName).endsWith(`-${role}`)),
      );
      const roleName = `${role.charAt(0).toUpperCase()}${role.slice(1)}Role`;
      const variables = templates.flatMap((template) => Object.keys(template.variables(role)));
      const actions = templates.flatMap((template) =>
        template.statements(roleName).flatMap(({ Action }) => Action),
      );
      const section = `${shared}${sections.get(role) ?? ''}`;
      assert.deepEqual(quoted(section, '[A-Z]+_[A-Z_]+'), sorted(variables), role);
      assert.deepEqual(
        quoted(section, '[a-z0-9]+:[A-Z]\\w+'),
        sorted([...actions, 'cloudwatch:PutMetricData']),
        role,
      );
      assert.ok(section.includes(`${render(templates[0]?.handler(role).Properties.MemorySize)} MB`), role);
    }
  });

  test('lists every setting of the app', () => {
    const asked = new Set(['NPMTAIL_NAME', 'NPMTAIL_OPERATOR_ROLE_ARN']);
    const spy = new Proxy(
      {},
      {
        get: (_, name: string) => {
          asked.add(name.replace(/_[A-Z]+_MEMORY$/, '_<ROLE>_MEMORY'));
          return name === 'NPMTAIL_REGISTRY_URL' ? REGISTRY : undefined;
        },
      },
    );
    const stack = newStack();
    npmtailProps(stack, new Options(stack, spy));
    assert.deepEqual(
      quoted(docSections('deploy.md', '##').get('Settings'), 'NPMTAIL_[A-Z_<>]+'),
      sorted(asked),
    );
  });
});
