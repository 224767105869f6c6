import { App, Stack } from 'aws-cdk-lib';
import { Options } from './options';

/** Synthesises one stack, named by the `name` setting. A bad setting gets one line, not a stack trace. */
export function runApp(description: string, fill: (stack: Stack, options: Options) => void): void {
  try {
    const app = new App();
    const options = new Options(app);
    const name = options.text('name') ?? 'npmtail';
    fill(new Stack(app, name, { stackName: name, description }), options);
    app.synth();
  } catch (error) {
    if (!(error instanceof Error && error.message.startsWith('npmtail: '))) throw error;
    console.error(error.message);
    process.exit(1);
  }
}
